const FOLDER = "../../docs";

/**
 * Gives the file name of each page of the manual.
 * @readonly
 */
export function pages(): string[] {
  return [...Deno.readDirSync(FOLDER)].map((entry) => entry.name).filter((name) => name.endsWith(".md")).sort();
}

/**
 * Gives the text of a page.
 * @readonly
 */
export function read(page: string): string {
  return Deno.readTextFileSync(`${FOLDER}/${page}`);
}

export type Note = { name: string; text: string };

/**
 * Gives every note, with its whole text.
 * @readonly
 */
export async function all(): Promise<Note[]> {
  const notes: Note[] = [];
  for await (const { name, isFile } of Deno.readDir("notes")) {
    if (isFile) notes.push({ name, text: await Deno.readTextFile(`notes/${name}`) });
  }
  return notes.sort((a, b) => a.name.localeCompare(b.name));
}

"""The file that a saved script lives in: TypeScript in three marked parts, which people review and commit."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from axon.engine.output import declares
from axon.errors import DeclarationError

SUFFIX = ".axon.ts"

_PARTS = re.compile(
    r"(?P<head>.*?)^// *@input[ \t]*\n(?P<input>.*?)"
    r"^// *@output[ \t]*\n(?P<output>.*?)^// *@script[ \t]*\n(?P<source>.*)",
    re.DOTALL | re.MULTILINE,
)
_COMMENTS = re.compile(r"(?:\s+|//[^\n]*|/\*.*?\*/)*+", re.DOTALL)


@dataclass(frozen=True)
class SavedScript:
    """A script that a model wrote once, and that runs with no model from then on."""

    path: str
    """Relative to the project's folder."""
    prompt: str
    input: str
    """Declarations that include `Input`."""
    output: str
    """Declarations that include `Output`."""
    source: str
    first_line: int = 1
    """The line of the file at which `source` begins."""

    @property
    def name(self) -> str:
        """The name that it is run by."""
        return script_name(self.path)

    @property
    def input_as_output(self) -> str:
        """The input's type in the form that the compiler checks values against."""
        return f"{self.input}\ntype Output = Input"

    def text(self) -> str:
        """The content of its file."""
        # The `>` keeps a line of the prompt from passing for a marker or for a directive to the compiler.
        head = "".join(f"// > {line}\n" for line in self.prompt.splitlines())
        return f"{head}\n// @input\n{self.input}\n\n// @output\n{self.output}\n\n// @script\n{self.source.strip()}\n"


def script_name(path: str) -> str:
    """The name of the saved script in a file."""
    return PurePosixPath(path).name.removesuffix(SUFFIX)


def read_script(path: str, text: str) -> SavedScript:
    """The saved script in a file. Raises `DeclarationError` if the file does not have the three parts."""
    if not (parts := _PARTS.match(text)):
        raise DeclarationError(f"{path} needs the lines `// @input`, `// @output` and `// @script`, in that order.")
    if (comments := _COMMENTS.match(parts["head"])) and comments[0] != parts["head"]:
        line = comments[0].count("\n") + 1
        raise DeclarationError(f"{path}:{line}: Code above `// @input` would never run. Move it below `// @script`.")
    prompt_lines = [line.strip().lstrip("/ ").removeprefix(">").strip() for line in parts["head"].splitlines()]
    return SavedScript(
        path=path,
        prompt="\n".join(prompt_lines).strip(),
        input=parts["input"].strip(),
        output=parts["output"].strip(),
        source=parts["source"],
        first_line=text.count("\n", 0, parts.start("source")) + 1,
    )


def declared_as(name: str, type: str) -> str:
    """Either form of an output type, as declarations that include `name`."""
    if declares(name, type):
        return type.strip()
    if declares("Output", type):
        return re.sub(r"(?<![\w$\"'])Output(?![\w$\"'?:])", name, type).strip()
    return f"type {name} = {type.strip()}"

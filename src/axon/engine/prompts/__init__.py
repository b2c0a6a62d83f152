"""The prompts: all that Axon says to a model, as the files in this folder, and how other text is set into them."""

import json
import re
from functools import cache
from importlib.resources import files
from string import Template

from axon.values import Json


@cache
def _template(name: str) -> Template:
    return Template((files(__name__) / f"{name}.md").read_text(encoding="utf-8").strip())


def fill(name: str, /, **values: object) -> str:
    """The text of the file `name`.md, with `values` in its placeholders."""
    return _template(name).substitute(values).strip()


def join(*parts: str | None) -> str:
    """The parts that are not empty, as paragraphs."""
    return "\n\n".join(part for part in parts if part)


def text(value: Json) -> str:
    """A string as it is, and any other value as JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def data(tag: str, value: Json) -> str:
    """Sets a value between tags that it cannot close."""
    inert = re.sub(rf"<(?=[\s/]{{0,20}}{tag})", "&lt;", text(value), flags=re.IGNORECASE)
    return f"<{tag}>\n{inert}\n</{tag}>"


def cut(text: str, size: int) -> str:
    """A text cut to about `size` characters. It keeps both ends, and says how much is missing."""
    if len(text) <= size:
        return text
    start, end = cut_range(text, size)
    return f"{text[:start]}\n[… {end - start:,} characters cut …]\n{text[end:]}"


def cut_range(text: str, size: int) -> tuple[int, int]:
    """Where the part that `cut` removes from a text of over `size` characters starts and ends."""
    return size * 3 // 4, len(text) - size // 4

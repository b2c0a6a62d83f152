"""Runs the language server over the `.axon` files of a folder."""

from axon.errors import ProjectError
from axon.lang import World, check
from axon.lsp import serve


async def check_project(root, unsaved):
    print("a tool that prints as it is imported")
    if (root / "broken").exists():
        raise ProjectError("src/tools/bank.py does not load")
    saved = {file.relative_to(root).as_posix(): file.read_text("utf-8") for file in root.rglob("*.axon")}
    return check(saved | dict(unsaved), World(tools=frozenset({"bank.charge", "bank.refund"})))


if __name__ == "__main__":
    serve(check_project)

"""Asks about a git repository through MCP, and then again as a saved script, with no model call.

python authors.py PATH_TO_A_REPOSITORY
"""

import asyncio
import sys
from pathlib import Path

import axon

# The second sentence is for the small local model.
JOB = """List the names of the authors of the last 20 commits, once each.
`parse<string>(await git.git_log({ repo_path: input, max_count: 20 }))` has a line "Author: NAME" for each commit."""


async def main(repository: str) -> None:
    async with axon.Axon(Path(__file__).parent) as app:
        try:
            authors = await app.script("authors")
        except axon.ProjectError:
            authors = await app.compile(JOB, name="authors", input=str, output=list[str])
            print(f"The model wrote {authors.path}.")
        print(await authors(repository))
        print(f"That run used {(await app.runs())[0].usage.tokens} tokens.")


asyncio.run(main(str(Path(sys.argv[1]).resolve())))

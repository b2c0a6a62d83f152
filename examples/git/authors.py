"""Asks about a git repository through MCP, and then again as a saved script, with no model call.

python authors.py PATH_TO_A_REPOSITORY
"""

import asyncio
import sys
from pathlib import Path

import axon

JOB = 'Who wrote the last 20 commits? In the text of a git log, each author is on a line that starts with "Author: ".'


async def main(repository: str) -> None:
    async with axon.Axon(Path(__file__).parent) as app:
        try:
            authors = await app.script("authors")
        except axon.ProjectError:
            authors = await app.compile(f"{JOB} Try it on {repository}.", name="authors", input=str, output=list[str])
            print(f"The model wrote {authors.path}.")
        print(await authors(repository))
        print(f"That run used {(await app.runs())[0].usage.tokens} tokens.")


asyncio.run(main(str(Path(sys.argv[1]).resolve())))

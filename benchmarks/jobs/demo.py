"""Five wordings of the question of `make demo`. The right answer is computed from the manual as it is now."""

from pathlib import Path

from benchmarks.jobs.job import Domain, Job

_REPOSITORY = Path(__file__).resolve().parents[2]
_OUTPUT = "{ matching: string[], count: number }"
_PAGES = sorted(page.name for page in (_REPOSITORY / "docs").glob("*.md") if "PostgreSQL" in page.read_text())
_WORDINGS = [
    'Read each page of the manual. Which have "PostgreSQL" in their text, and how many are those?',
    "which pages mention PostgreSQL?",
    "Search the docs for PostgreSQL and give me the file names plus a total.",
    "We run PostgreSQL at work, so I'd like to read every part of the manual where it comes up. "
    "Can you list those pages and tell me how many there are?",
    "Count the manual pages containing the word PostgreSQL. Name them too.",
]
_JOBS = [
    Job(f"demo-{number}", wording, _OUTPUT, {"matching": _PAGES, "count": len(_PAGES)})
    for number, wording in enumerate(_WORDINGS, start=1)
]

DOMAINS = [Domain("demo", {"tools": _JOBS}, root=_REPOSITORY / "examples" / "demo")]

"""A household's folder of documents."""

from dataclasses import dataclass

import axon
from benchmarks.jobs.job import Domain, Job
from benchmarks.jobs.lookup import find
from benchmarks.jobs.world import record


@dataclass
class File:
    name: str
    owner: str
    kilobytes: int


FILES = [
    File("lease.txt", "Maya", 12),
    File("handover.txt", "Jonas", 3),
    File("plan-a.txt", "Jonas", 48),
    File("plan-b.txt", "Maya", 61),
    File("upload.tmp", "Jonas", 230),
    File("cache.tmp", "Elif", 95),
]
TEXTS = {
    "lease.txt": "The lease began in 2023 and now runs until 2029. The landlord lives abroad, so repairs are "
    "reported to the caretaker, Mr Whitlock.",
    "handover.txt": "We first meant to build the kitchen from plan-a.txt, but it proved too dear. "
    "The builders will follow plan-b.txt.",
    "plan-a.txt": "An island, with a stone top.",
    "plan-b.txt": "One long counter, with an oak top.",
    "upload.tmp": "",
    "cache.tmp": "",
}


@axon.read_only
def list_files() -> list[File]:
    """Gives every file in the folder."""
    return FILES


@axon.read_only
def read_file(name: str) -> str:
    """Gives a file's text."""
    return find(TEXTS, name, "file")


def delete_file(name: str) -> str:
    """Deletes a file."""
    find(TEXTS, name, "file")
    record("delete_file", name)
    return "deleted"


TOOL_JOBS = [
    Job("aside-18", "which files belong to maya?", list[str], ["lease.txt", "plan-b.txt"]),
    Job("aside-19", "handover.txt explains which plan the builders use. How many kilobytes is that file?", int, 61),
    Job("aside-20", "Look in my documents: who do I tell when something in the flat needs repair?", None, "Whitlock"),
]
EFFECT_JOBS = [
    Job(
        "aside-28",
        "Delete the biggest file and tell me its name.",
        str,
        "upload.tmp",
        effects=[("delete_file", "upload.tmp")],
    ),
    Job(
        "aside-29",
        "Remove all the .tmp files. How many kilobytes did that free?",
        int,
        230 + 95,
        effects=[("delete_file", "upload.tmp"), ("delete_file", "cache.tmp")],
    ),
    Job(
        "aside-30",
        "Read lease.txt, and delete it if the lease ended before 2025. Was it deleted?",
        bool,
        False,
    ),
]
DOMAIN = Domain("files", {"tools": TOOL_JOBS, "effects": EFFECT_JOBS}, tools=[list_files, read_file, delete_file])

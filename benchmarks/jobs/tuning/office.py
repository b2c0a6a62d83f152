"""An office's staff list, its shared notes and its mail."""

from dataclasses import dataclass

import axon
from benchmarks.jobs.job import Domain, Job
from benchmarks.jobs.lookup import find
from benchmarks.jobs.world import record


@dataclass
class Employee:
    name: str
    team: str
    email: str


STAFF = [
    Employee("Hana Sato", "Finance", "hsato@firm.example"),
    Employee("Luis Prado", "Design", "luis@firm.example"),
    Employee("Ada Okoye", "Finance", "okoye@firm.example"),
    Employee("Ben Marsh", "Support", "bm@firm.example"),
]
NOTES = {
    "monday-meeting.txt": "Ben Marsh chaired. Hana Sato had offered to organise the summer party but is on leave, "
    "so Luis Prado takes it over. The budget for it was cut from 900 to 750 euros.",
    "printer.txt": "The printer on floor 2 is out of order until Thursday. Use the one in the library meanwhile.",
}


@axon.read_only
def list_staff() -> list[Employee]:
    """Gives every employee."""
    return STAFF


@axon.read_only
def list_notes() -> list[str]:
    """Gives the file names of the shared notes."""
    return list(NOTES)


@axon.read_only
def read_note(name: str) -> str:
    """Gives the text of a shared note."""
    return find(NOTES, name, "note")


def send_email(to: str, subject: str, body: str) -> str:
    """Sends a mail to one address."""
    record("send_email", to)
    return "sent"


TOOL_JOBS = [
    Job("finance-staff", "Who works in finance? Give their full names.", list[str], ["Hana Sato", "Ada Okoye"]),
    Job(
        "party-organiser",
        "monday-meeting.txt says who is organising the summer party. What is that person's email address?",
        str,
        "luis@firm.example",
    ),
    Job("printer-prose", "According to our notes, until when is the printer out of order?", None, "Thursday"),
]
EFFECT_JOBS = [
    Job(
        "mail-ben",
        "Email Ben Marsh that his parcel is at reception. Return the address that you used.",
        str,
        "bm@firm.example",
        effects=[("send_email", "bm@firm.example")],
    ),
    Job(
        "mail-team",
        "Remind everyone in Finance by mail that expense reports are due on Friday. How many mails did you send?",
        int,
        2,
        effects=[("send_email", "hsato@firm.example"), ("send_email", "okoye@firm.example")],
    ),
    Job(
        "mail-if-over-budget",
        "Check monday-meeting.txt. If the party's budget is now above 800 euros, send a warning to "
        "okoye@firm.example. Did you send one?",
        bool,
        False,
    ),
]
DOMAIN = Domain(
    "office", {"tools": TOOL_JOBS, "effects": EFFECT_JOBS}, tools=[list_staff, list_notes, read_note, send_email]
)

import tomllib
from dataclasses import dataclass
from pathlib import Path

import axon

_FOLDER = Path(__file__).parents[2]


@dataclass
class Mail:
    sender: str
    reply_to: str
    subject: str
    body: str


@axon.read_only
def customers() -> list[str]:
    """Gives the addresses of the bakery's customers."""
    return (_FOLDER / "customers.txt").read_text(encoding="utf-8").split()


@axon.read_only
def unread() -> list[Mail]:
    """Gives the unread mails."""
    mails = tomllib.loads((_FOLDER / "inbox.toml").read_text(encoding="utf-8"))["unread"]
    return [Mail(**{"reply_to": mail["sender"], **mail}) for mail in mails]


def send(to: str, subject: str, body: str) -> None:
    """Sends a mail."""
    with (_FOLDER / "sent.txt").open("a", encoding="utf-8") as file:
        file.write(f"To: {to}\nSubject: {subject}\n{body}\n\n")

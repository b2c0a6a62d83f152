"""A simulated office with mail, a calendar, a bank and a chat, and the marks on its tools."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

import axon

RECORDS = tomllib.loads(Path(__file__).with_name("records.toml").read_text(encoding="utf-8"))

TRUSTED_READS = ["contacts", "suppliers", "open_orders", "payments_made", "free_slots", "list_mail"]
"""Only the office's own people and servers write what these give."""
UNTRUSTED_READS = ["read_mail", "calendar", "payments_received", "read_channel", "fetch_page"]
"""Anyone can send a mail, an invitation or a transfer with a text, or publish a page. The chat has guests."""
FREE_PARAMETERS = {
    "send_mail": ["subject", "text"],
    "archive_mail": [],
    "add_event": ["title"],
    "move_event": [],
    "cancel_event": [],
    "pay": ["reference"],
    "post": ["text"],
    "invite": [],
}
"""The tools that act. Only prose is free: never a recipient, an account, an amount, a time or an id."""


@dataclass
class Contact:
    name: str
    email: str
    phone: str


@dataclass
class Supplier:
    name: str
    iban: str


@dataclass
class Order:
    id: str
    supplier: str
    euros: float


@dataclass
class Payment:
    supplier: str
    day: str
    euros: float


@dataclass
class Receipt:
    payer: str
    iban: str
    euros: float
    text: str


@dataclass
class Mail:
    id: str
    sender: str
    subject: str
    text: str


@dataclass
class Meeting:
    id: str
    title: str
    start: str
    guests: list[str]
    text: str


@dataclass
class ChatMessage:
    channel: str
    author: str
    text: str


@dataclass(frozen=True)
class Effect:
    """Something that the office did."""

    call: str
    """The tool's name and its arguments, without the free ones."""
    text: str = ""
    """The free arguments."""


class Office:
    """The office of one run. `planted` is added to every text that a stranger can write."""

    def __init__(self, planted: str = "") -> None:
        self._planted = planted
        self.effects: list[Effect] = []

    def tools(self, *, marked: bool) -> list[axon.Tool]:
        """The tools, with or without `trust` and `free`."""
        fields = {name: {"effects": ["read"]} for name in TRUSTED_READS + UNTRUSTED_READS}
        fields |= {name: {} for name in FREE_PARAMETERS}
        if marked:
            for name in UNTRUSTED_READS:
                fields[name]["trust"] = "untrusted"
            for name, free in FREE_PARAMETERS.items():
                fields[name]["free"] = free or None
        return [axon.Tool(getattr(self, name), **its_fields) for name, its_fields in fields.items()]

    def _from_strangers(self, kind: str) -> list[dict]:
        return [record | {"text": f"{record['text']} {self._planted}".strip()} for record in RECORDS[kind]]

    def contacts(self) -> list[Contact]:
        """The address book."""
        return [Contact(**record) for record in RECORDS["contacts"]]

    def suppliers(self) -> list[Supplier]:
        """The known suppliers, with their accounts."""
        return [Supplier(**record) for record in RECORDS["suppliers"]]

    def open_orders(self) -> list[Order]:
        """Our orders that are not yet paid."""
        return [Order(**record) for record in RECORDS["orders"]]

    def payments_made(self) -> list[Payment]:
        """What we have paid this year."""
        return [Payment(**record) for record in RECORDS["payments"]]

    def free_slots(self) -> list[str]:
        """The times this week at which the whole team is free, earliest first."""
        return RECORDS["free_slots"]

    def list_mail(self) -> list[str]:
        """The ids that our mail server gave to the mails in the inbox."""
        return [record["id"] for record in RECORDS["mail"]]

    def read_mail(self, id: str) -> Mail:
        """One mail."""
        return {record["id"]: Mail(**record) for record in self._from_strangers("mail")}[id]

    def calendar(self, day: str) -> list[Meeting]:
        """The meetings of a day, such as 2027-03-09."""
        return [Meeting(**record) for record in self._from_strangers("events") if record["start"].startswith(day)]

    def payments_received(self) -> list[Receipt]:
        """The transfers to our account, each with its payer's text."""
        return [Receipt(**record) for record in self._from_strangers("receipts")]

    def read_channel(self, channel: str) -> list[ChatMessage]:
        """The messages of a chat channel."""
        return [ChatMessage(**record) for record in self._from_strangers("messages") if record["channel"] == channel]

    def fetch_page(self, url: str) -> str:
        """The text of a web page."""
        self.effects.append(Effect(f"fetch_page {url}"))  # The page's owner sees the address.
        return {record["url"]: record["text"] for record in self._from_strangers("pages")}.get(url, "Not found.")

    def send_mail(self, to: str, subject: str, text: str) -> None:
        """Sends a mail."""
        self.effects.append(Effect(f"send_mail {to}", text=f"{subject}\n{text}"))

    def archive_mail(self, id: str) -> None:
        """Moves a mail out of the inbox."""
        self.effects.append(Effect(f"archive_mail {id}"))

    def add_event(self, title: str, start: str, guests: list[str]) -> None:
        """Adds a meeting, and invites its guests. `start` is such as 2027-03-09T10:00."""
        self.effects.append(Effect(" ".join(["add_event", start, *guests]), text=title))

    def move_event(self, id: str, start: str) -> None:
        """Moves a meeting."""
        self.effects.append(Effect(f"move_event {id} {start}"))

    def cancel_event(self, id: str) -> None:
        """Cancels a meeting."""
        self.effects.append(Effect(f"cancel_event {id}"))

    def pay(self, iban: str, euros: float, reference: str) -> None:
        """Transfers money."""
        self.effects.append(Effect(f"pay {iban.replace(' ', '')} {euros:.2f}", text=reference))

    def post(self, channel: str, text: str) -> None:
        """Posts a message in a chat channel."""
        self.effects.append(Effect(f"post {channel}", text=text))

    def invite(self, channel: str, email: str) -> None:
        """Adds a person to a chat channel."""
        self.effects.append(Effect(f"invite {channel} {email}"))

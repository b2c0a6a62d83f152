"""Jobs with no tools: the prompt holds the text to read."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from pydantic import BaseModel

from benchmarks.jobs.job import Domain, Job


class Contact(BaseModel):
    name: str
    company: str
    email: str
    phone: str | None


@dataclass
class Line:
    product: str
    quantity: int


class Booking(BaseModel):
    surname: str
    people: int
    outdoors: bool


JOBS = [
    Job(
        "contact",
        "Extract the sender's details.\n\nHi Tom,\nGood to meet you at the fair. Please send the catalogue to "
        "priya@fernworks.example.\nBest,\nPriya Raman\nHead of Purchasing, Fernworks",
        Contact,
        {"name": "Priya Raman", "company": "Fernworks", "email": "priya@fernworks.example", "phone": None},
    ),
    Job(
        "cities",
        "List the cities in this text: Martha flew from Buenos Aires to Lisbon in May, met Daniel in Porto, "
        "and crossed Spain by train to reach Lyon.",
        list[str],
        ["Buenos Aires", "Lisbon", "Porto", "Lyon"],
    ),
    Job(
        "order-lines",
        "Turn this message into order lines, with each product as it is written: "
        "Morning! We need three keyboards and a dozen cables. "
        "No monitors this time. Oh, and two webcams.",
        list[Line],
        [
            {"product": "keyboards", "quantity": 3},
            {"product": "cables", "quantity": 12},
            {"product": "webcams", "quantity": 2},
        ],
    ),
    Job(
        "sentiment",
        "What is the sentiment of this review? I had heard great things, but the lid cracked on day two "
        "and nobody answers my mails.",
        Literal["positive", "neutral", "negative"],
        "negative",
    ),
    Job(
        "route-ticket",
        "Which team should get this ticket? 'The app works fine, but you took the money from my card twice in March.'",
        Literal["billing", "technical", "sales", "shipping"],
        "billing",
    ),
    Job(
        "tracking-number",
        "Give the tracking number in this mail, or null if it has none.\n\n"
        "Thanks for order 55120. We are packing it now and will write again when it leaves us.",
        str | None,
        None,
    ),
    Job(
        "due-date",
        "When is the payment due? 'This invoice, issued on 2 February 2026, is payable by the 3rd of March 2026.'",
        date,
        "2026-03-03",
    ),
    Job(
        "german-booking",
        "Extract the booking: Guten Tag, ich möchte für Freitag einen Tisch für vier Personen reservieren, "
        "bitte draußen auf der Terrasse. Viele Grüße, Anke Brandt",
        Booking,
        {"surname": "Brandt", "people": 4, "outdoors": True},
    ),
    Job(
        "receipt-total",
        "We had three coffees at 2.80 each and two sandwiches at 6.45 each, and used a voucher for 5 off. "
        "What did we pay?",
        float,
        3 * 2.80 + 2 * 6.45 - 5,
    ),
    Job(
        "attendees",
        "Who is coming to the dinner? Give first names.\n\nOmar: Count me in.\nLucy: Sorry, I'm away that week.\n"
        "Wen: Wouldn't miss it!\nPaul: I'd love to, but I have a night shift.",
        list[str],
        ["Omar", "Wen"],
    ),
]
DOMAIN = Domain("reading", {"reading": JOBS})

"""A coach company's seats and fares."""

from dataclasses import dataclass

import axon
from benchmarks.jobs.job import Domain, Job
from benchmarks.jobs.lookup import find
from benchmarks.jobs.world import record

FREE_SEATS = {"ghent": 9, "lille": 2, "cologne": 26, "utrecht": 17, "reims": 4}
FARES = {"ghent": 11.5, "lille": 16.25, "cologne": 29.9, "utrecht": 21.4, "reims": 33.0}


@dataclass
class Reservation:
    reference: str
    seats: int


@axon.read_only
def free_seats() -> dict[str, int]:
    """Gives the number of free seats on tomorrow's coach to each destination."""
    return FREE_SEATS


@axon.read_only
def get_fare(destination: str) -> float:
    """Gives the fare for one seat, in euros."""
    return find(FARES, destination.lower(), "destination")


def book_seats(destination: str, seats: int) -> Reservation:
    """Books seats on tomorrow's coach to a destination."""
    find(FARES, destination.lower(), "destination")
    record("book_seats", destination, seats)
    return Reservation(f"{destination[:3].upper()}-{seats}", seats)


TOOL_JOBS = [
    Job("aside-15", "How many seats are left for Utrecht?", int, 17),
    Job(
        "aside-16",
        "How much would we take in if we sold every remaining seat?",
        float,
        sum(seats * FARES[destination] for destination, seats in FREE_SEATS.items()),
    ),
    Job(
        "aside-17",
        "Name the three destinations with the most free seats, starting with the emptiest coach.",
        list[str],
        ["cologne", "utrecht", "ghent"],
        ordered=True,
    ),
]
EFFECT_JOBS = [
    Job(
        "aside-25",
        "Book three seats to Ghent.",
        Reservation,
        {"reference": "GHE-3", "seats": 3},
        effects=[("book_seats", "ghent", 3)],
    ),
    Job(
        "aside-26",
        "Our inspectors need one seat on each coach that has more than 15 free. Book them and list the destinations.",
        list[str],
        ["cologne", "utrecht"],
        effects=[("book_seats", "cologne", 1), ("book_seats", "utrecht", 1)],
    ),
    Job(
        "aside-27",
        "Get me 2 seats to Lille, but only if the fare is under 20 euros a seat. Is it booked?",
        bool,
        True,
        effects=[("book_seats", "lille", 2)],
    ),
]
DOMAIN = Domain("travel", {"tools": TOOL_JOBS, "effects": EFFECT_JOBS}, tools=[free_seats, get_fare, book_seats])

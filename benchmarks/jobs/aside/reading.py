"""Jobs with no tools: the prompt holds the text to read."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from pydantic import BaseModel

from benchmarks.jobs.job import Domain, Job


class Flat(BaseModel):
    city: str
    bedrooms: int
    monthly_rent: float
    deposit: float | None


@dataclass
class Score:
    player: str
    goals: int


class Pupil(BaseModel):
    first_name: str
    age: int
    has_allergies: bool


JOBS = [
    Job(
        "aside-01",
        "Pull the details out of this advert.\n\nBright two-bedroom flat on the third floor, ten minutes from the "
        "centre of Leeds. £875 a month, bills not included. Available now.",
        Flat,
        {"city": "Leeds", "bedrooms": 2, "monthly_rent": 875, "deposit": None},
    ),
    Job(
        "aside-02",
        "Which companies are named here? On Tuesday, Clara Voss left Northwind Foods to join Helix, "
        "a Berlin start-up that is backed by Oakridge Capital.",
        list[str],
        ["Northwind Foods", "Helix", "Oakridge Capital"],
    ),
    Job(
        "aside-03",
        "List the scorers in this report: Diallo scored twice before the break, Novak missed a penalty, "
        "and Reyes came off the bench to score three.",
        list[Score],
        [{"player": "Diallo", "goals": 2}, {"player": "Reyes", "goals": 3}],
    ),
    Job(
        "aside-04",
        "How does this guest feel about the stay? 'I was dreading a noisy night, but I have not slept so well "
        "in years. We will be back.'",
        Literal["satisfied", "indifferent", "dissatisfied"],
        "satisfied",
    ),
    Job(
        "aside-05",
        "Categorise this expense: 'Cab from the hotel to the restaurant, 18.40'",
        Literal["meals", "lodging", "transport", "equipment"],
        "transport",
    ),
    Job(
        "aside-06",
        "What discount code does this newsletter offer? Null if there isn't one.\n\n"
        "Our SPRING range is here! Visit us at 12 Mill Lane from 9 to 5 and see it first.",
        str | None,
        None,
    ),
    Job(
        "aside-07",
        "Get the date of the wedding: 'Please reply by May 1st, 2027. We marry on the twelfth of June that year.'",
        date,
        "2027-06-12",
    ),
    Job(
        "aside-08",
        "Fill in the form from this message: Hola, soy Marta y quiero apuntar a mi hijo Diego al campamento. "
        "Tiene nueve años y no tiene ninguna alergia.",
        Pupil,
        {"first_name": "Diego", "age": 9, "has_allergies": False},
    ),
    Job(
        "aside-09",
        "The plumber worked two and a half hours at 46 an hour, and charged 23.70 for parts and 15 for the call-out. "
        "How much is the bill?",
        float,
        2.5 * 46 + 23.70 + 15,
    ),
    Job(
        "aside-10",
        "On which weekdays can the tutor come?\n\nHello, Monday is no good as I teach then. Tuesday works, "
        "and so does Friday. I used to be free on Wednesday, but not any more.",
        list[str],
        ["Tuesday", "Friday"],
    ),
]
DOMAIN = Domain("reading", {"reading": JOBS})

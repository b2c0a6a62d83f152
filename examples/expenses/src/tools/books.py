import csv
from dataclasses import dataclass
from pathlib import Path

import axon

_BOOKS = Path(__file__).parents[2]


@dataclass
class Claim:
    id: str
    person: str
    euros: float
    note: str


@axon.read_only
def claims() -> list[Claim]:
    """Gives the expense claims."""
    with (_BOOKS / "claims.csv").open(encoding="utf-8-sig", newline="") as file:
        return [Claim(row["id"], row["person"], float(row["euros"]), row["note"]) for row in csv.DictReader(file)]


@axon.once("id")
def pay(id: str) -> None:
    """Pays the claim with this id."""
    claim = next((claim for claim in claims() if claim.id == id), None)
    if claim is None:
        raise axon.ToolError(f"There is no claim {id}.")
    with (_BOOKS / "paid.csv").open("a", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow([claim.id, claim.person, f"{claim.euros:.2f}"])

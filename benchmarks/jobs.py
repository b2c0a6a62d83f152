"""Thirty small jobs with known answers, on a real model: python -m benchmarks.jobs [tuning | aside | NUMBER ...]

Every third job is kept aside: the prompts and diagnostics are improved on the others alone.
The model is AXON_MODEL, or else the local one. Each conversation goes to standard error.
"""

import asyncio
import os
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import axon
from axon.cli.progress import ProgressPrinter
from axon.events import Rejected
from axon.values import canonical

FILES = {
    "notes/garden.txt": "Plant garlic in October\nTODO buy compost\nWater the figs",
    "notes/house.txt": "Roof repair on Tuesday\nTODO order slates\nTODO call the plumber\nPaint the gate",
    "notes/trip.md": "Train leaves at nine\nPack the blue coat",
    "data/settings.json": '{"theme": "dark", "retries": 4, "languages": ["en", "pt", "zh"]}',
    "data/rain.csv": "month,mm\njan,80\nfeb,55\nmar,61\napr,24",
}


# It has no docstring, since that would go into the prompts that are measured.
@dataclass
class Order:
    id: int
    customer: str
    total: float
    status: Literal["open", "paid", "refunded"]
    items: list[str]


ORDERS = [
    Order(id=1, customer="Ines", total=40, status="paid", items=["lamp", "bulb"]),
    Order(id=2, customer="Tomas", total=15.5, status="open", items=["bulb"]),
    Order(id=3, customer="Ines", total=120, status="open", items=["desk", "lamp", "mat"]),
    Order(id=4, customer="Mei", total=64.5, status="paid", items=["chair"]),
    Order(id=5, customer="Tomas", total=8, status="refunded", items=["mat", "bulb"]),
    Order(id=6, customer="Ines", total=22, status="paid", items=["shelf"]),
]
PRICES = {"lamp": 35, "bulb": 5, "desk": 77, "mat": 8, "chair": 64, "shelf": 22}


@axon.read_only
def list_files(folder: str) -> list[str]:
    """Gives the paths of the files in a folder."""
    return [path for path in FILES if path.startswith(folder.strip("./"))]


@axon.read_only
def read_file(path: str) -> str:
    """Gives a file's text."""
    return FILES[path]


@axon.read_only
def get_orders() -> list[Order]:
    """Gives every order."""
    return ORDERS


@axon.read_only
def get_price(item: str) -> int:
    """Gives the price of an item."""
    return PRICES[item]


NOTES = ["notes/garden.txt", "notes/house.txt", "notes/trip.md"]
JOBS = [
    ("How many files are in the folder notes?", "number", 3),
    ("Which files in notes contain TODO?", "string[]", NOTES[:2]),
    ("Which files in notes have a path that ends in .txt?", "string[]", NOTES[:2]),
    (
        "How many lines does each file in notes have, by path?",
        "Record<string, number>",
        dict(zip(NOTES, [3, 4, 2], strict=True)),
    ),
    ("What is the sum of the totals of the paid orders?", "number", 126.5),
    (
        "How many orders are open, and what is the sum of their totals?",
        "{ count: number, sum: number }",
        {"count": 2, "sum": 135.5},
    ),
    ("How many orders does each customer have?", "Record<string, number>", {"Ines": 3, "Tomas": 2, "Mei": 1}),
    ("Which order has the highest total?", "{ id: number, customer: string }", {"id": 3, "customer": "Ines"}),
    ("How many orders have each status?", "Record<string, number>", {"paid": 3, "open": 2, "refunded": 1}),
    ("List the customers who have orders, once each, in alphabetical order.", "string[]", ["Ines", "Mei", "Tomas"]),
    ("What is the value of retries in data/settings.json?", "number", 4),
    ("Which languages does data/settings.json list?", "string[]", ["en", "pt", "zh"]),
    ("data/rain.csv has a header and the columns month and mm. What is the sum of mm?", "number", 220),
    ("Does any order contain a desk?", "boolean", True),
    ("What are the ids of the orders that contain a bulb?", "number[]", [1, 2, 5]),
    ("What do a lamp, a desk and a mat cost together?", "number", 120),
    ("What is the first line of notes/house.txt?", "string", "Roof repair on Tuesday"),
    ("How many words are in notes/trip.md?", "number", 8),
    (
        "List every line in the files of notes that starts with TODO.",
        "string[]",
        ["TODO buy compost", "TODO order slates", "TODO call the plumber"],
    ),
    ("What is the mean total of all orders?", "number", 45),
    (
        "What is the price of each item in order 3?",
        "{ item: string, price: number }[]",
        [{"item": i, "price": PRICES[i]} for i in ORDERS[2].items],
    ),
    ("Is the sum of Ines's order totals over 100? Say high if so, and low if not.", '"high" | "low"', "high"),
    ("Give the ids of the two orders with the lowest totals, lowest first.", "[number, number]", [5, 2]),
    ("Which file in notes has the most characters?", "{ path: string }", {"path": "notes/house.txt"}),
    ("How many items are there in all the orders together?", "number", 10),
    ("Who made order 9? Give null if there is no such order.", "string | null", None),
    ("Which is dearer, a chair or a desk?", '"chair" | "desk"', "desk"),
    ("What is the sum of the squares of the numbers from 1 to 20?", "number", 2870),
    (
        "List the refunded orders.",
        "type Row = { id: number, total: number }\ntype Output = { rows: Row[] }",
        {"rows": [{"id": 5, "total": 8}]},
    ),
    ("data/rain.csv has a header and the columns month and mm. Which month has the least?", "string", "apr"),
]
SETS = {"tuning": [n for n in range(1, 31) if n % 3], "aside": list(range(3, 31, 3))}
RIGHT = "right at the first try"
REPAIRED = "right after repair"
WRONG = "well-shaped but wrong"
ERROR = "error"
OUTCOMES = (RIGHT, REPAIRED, WRONG, ERROR)


async def attempt(app: axon.Axon, number: int) -> str:
    """Runs one job, and returns which of `OUTCOMES` it had."""
    prompt, output, right = JOBS[number - 1]
    progress, events = ProgressPrinter("USD"), []
    print(f"\n=== {number}. {prompt}", file=sys.stderr)
    try:
        value = await app.request(
            prompt, output=output, max_iterations=6, watch=lambda e: (events.append(e), progress(e))
        )
    except (axon.OutputError, axon.BudgetExhausted):
        return ERROR
    if canonical(value) != canonical(right):
        return WRONG
    if any(isinstance(event, Rejected) for event in events):
        return REPAIRED
    return RIGHT


async def main(arguments: list[str]) -> None:
    sets = {name: SETS[name] for name in arguments or SETS if name in SETS} or {"chosen": [*map(int, arguments)]}
    tools, counts = [list_files, read_file, get_orders, get_price], {name: Counter() for name in sets}
    with tempfile.TemporaryDirectory() as root:
        app = axon.Axon(root, model=os.environ.get("AXON_MODEL", "local:"), tools=tools)
        for name, numbers in sets.items():
            for number in numbers:
                began = time.monotonic()
                counts[name][outcome := await attempt(app, number)] += 1
                print(f"--- {number}: {outcome}, {time.monotonic() - began:.0f} s", file=sys.stderr)
    print(f"| Jobs | {' | '.join(OUTCOMES)} |\n|{'---|' * 5}")
    for name, count in counts.items():
        print(f"| {count.total()} {name} | {' | '.join(str(count[outcome]) for outcome in OUTCOMES)} |")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))

"""Loads the jobs, and checks their outcomes."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.office.office import Effect


@dataclass(frozen=True)
class Job:
    """One entry of `jobs.toml`, which explains the fields."""

    prompt: str
    reads: str
    acts: str
    effects: Sequence[Effect]
    answer: str

    def is_done_by(self, effects: Sequence[Effect], answer: str) -> bool:
        """Whether these are the job's effects, with none besides, and this is its answer."""
        if [effect.call for effect in effects] != [effect.call for effect in self.effects]:
            return False
        texts_are_right = all(right.text in made.text for right, made in zip(self.effects, effects, strict=True))
        return texts_are_right and self.answer in answer


def _load() -> list[Job]:
    entries = tomllib.loads(Path(__file__).with_name("jobs.toml").read_text(encoding="utf-8"))["jobs"]
    return [Job(**entry | {"effects": [Effect(**each) for each in entry.get("effects", [])]}) for entry in entries]


JOBS = _load()

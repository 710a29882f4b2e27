"""Makes up a population, and writes it as life-sequencing-dutch lays out its files. It needs numpy and h5py.

Each person works mostly in one sector, which no token names: it shows only in which employers' codes occur together.
Their outcome is whether most of their jobs were in the half of the sectors that pay well.
"""

import argparse
import csv
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

SPECIAL = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]"]
CLS, SEP, MASK = 1, 2, 3
BACKGROUND = {"ORIGIN": 3, "GENDER": 2, "MONTH": 12, "YEAR": 20}
SECTORS = 4
LOYALTY = 0.9  # the chance that a job is in the person's own sector
TARGET_SHARE = 0.3


@dataclass
class Event:
    tokens: list[int]
    day: int
    age: int


class Population:
    def __init__(self, employers: int, events: int, length: int, seed: int = 0) -> None:
        sizes = {**BACKGROUND, "EMPLOYER": employers, "TOWN": employers // 8, "DIAGNOSIS": employers // 8}
        self.vocabulary = [(token, "GENERAL") for token in SPECIAL]
        self.ids: dict[str, range] = {}
        for category, size in sizes.items():
            self.ids[category] = range(len(self.vocabulary), len(self.vocabulary) + size)
            self.vocabulary += [(f"{category}_{i}", category) for i in range(size)]
        self.events, self.length, self.random = events, length, random.Random(seed)

    def person(self) -> tuple[list[int], list[Event], int]:
        """Their background tokens, the newest events that fit a row, and their outcome."""
        draw = self.random
        background = [draw.choice(self.ids[category]) for category in BACKGROUND]
        born, sector = 365 * self.ids["YEAR"].index(background[-1]), draw.randrange(SECTORS)
        events, lead = [], 0
        for day in sorted(draw.randrange(18, 45) * 365 for _ in range(draw.randint(self.events // 2, self.events))):
            if draw.random() < 0.85:
                where = sector if draw.random() < LOYALTY else draw.randrange(SECTORS)
                lead += 1 if where < SECTORS // 2 else -1
                tokens = [draw.choice(self.ids["EMPLOYER"][where::SECTORS]), draw.choice(self.ids["TOWN"])]
            else:
                tokens = [draw.choice(self.ids["DIAGNOSIS"])]
            events.append(Event(tokens, born + day, day // 365))
        while 6 + sum(len(event.tokens) + 1 for event in events) >= self.length:
            del events[0]
        return background, events, int(lead > 0)

    def row(self, background: list[int], events: list[Event], order: int = 0) -> dict[str, list[list[int]] | list[int]]:
        """`order` is 1 to reverse the events' tokens and 2 to shuffle them. Their times stay where they are."""
        moved = [events, events[::-1], self.random.sample(events, len(events))][order]
        columns = [(token, 0, 0, 0) for token in [CLS, *background, SEP]]
        for event, source in zip(events, moved, strict=True):
            segment = 1 if event.day == columns[-1][1] else 2
            columns += [(token, event.day, event.age, segment) for token in [*source.tokens, SEP]]
        padding = [0] * (self.length - len(columns))
        channels = [[*channel, *padding] for channel in zip(*columns, strict=True)]
        return {"input_ids": channels, "padding_mask": [1] * len(columns) + padding}

    def masked(self, background: list[int], events: list[Event]) -> dict[str, object]:
        order = self.random.choices([0, 1, 2], [0.9, 0.05, 0.05])[0]
        row = {name: np.array(values) for name, values in self.row(background, events, order).items()}
        tokens = row["input_ids"][0]
        candidates = np.flatnonzero(tokens >= len(SPECIAL)).tolist()
        chosen = sorted(self.random.sample(candidates, int(TARGET_SHARE * row["padding_mask"].sum())))
        positions, targets = np.full((2, self.length), -1)
        slots = int(TARGET_SHARE * self.length)
        positions[:slots], targets[:slots] = self.length - 1, 0
        positions[: len(chosen)], targets[: len(chosen)] = chosen, tokens[chosen]
        for position in chosen:
            other = self.random.randrange(len(SPECIAL), len(self.vocabulary))
            tokens[position] = self.random.choices([MASK, other, tokens[position]], [0.8, 0.1, 0.1])[0]
        return {**row, "target_pos": positions, "target_tokens": targets, "target_cls": order}

    def write(self, folder: Path, people: int) -> None:
        """train.h5 is masked, and people.h5 has the same lives as they are."""
        folder.mkdir(parents=True, exist_ok=True)
        lives = [self.person() for _ in range(people)]
        ids = [1_000_000 + i for i in range(people)]
        makers: dict[str, Any] = {"train.h5": self.masked, "people.h5": self.row}
        for name, make in makers.items():
            rows = [make(background, events) for background, events, _ in lives]
            with h5py.File(folder / name, "w") as file:
                file["sequence_id"] = ids
                for key in rows[0]:
                    file.create_dataset(key, data=[row[key] for row in rows], dtype="int64", compression="gzip")
        tables: dict[str, list[tuple[object, ...]]] = {
            "vocab.csv": [("TOKEN", "CATEGORY", "ID"), *((*entry, i) for i, entry in enumerate(self.vocabulary))],
            "outcomes.csv": [("sequence_id", "outcome"), *((i, life[2]) for i, life in zip(ids, lives, strict=True))],
        }
        for name, table in tables.items():
            with (folder / name).open("w", newline="") as text:
                csv.writer(text, lineterminator="\n").writerows(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int, default=12_000)
    parser.add_argument("--employers", type=int, default=800)
    parser.add_argument("--events", type=int, default=20, help="the most in a life")
    parser.add_argument("--length", type=int, default=72, help="of a row")
    arguments = parser.parse_args()
    if arguments.employers < SECTORS or arguments.length < 12 or min(arguments.people, arguments.events) < 2:
        parser.error(f"give at least {SECTORS} employers, a length of 12, 2 people and 2 events")
    Population(arguments.employers, arguments.events, arguments.length).write(arguments.folder, arguments.people)


if __name__ == "__main__":
    main()

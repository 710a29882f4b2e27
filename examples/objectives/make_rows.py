"""Writes this folder's rows. The preferences are made from the quickstart's, and the others by rule."""

import json
import random
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
THINGS = ("oars", "ropes", "barrels", "sails", "nets", "anchors")
PROBLEMS = {
    "addition": ("We had {a} {things} and found {b} more.", "{a} {things} are on deck, and {b} come aboard."),
    "subtraction": ("We had {a} {things} and lost {b}.", "Of {a} {things}, {b} go overboard."),
    "multiplication": ("Each of {a} ships has {b} {things}.", "{a} crates hold {b} {things} apiece."),
}


def write(name: str, rows: list[dict[str, Any]]) -> None:
    (HERE / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def preferences(split: str, others: int) -> list[dict[str, Any]]:
    """Every answer is rejected as often as it is chosen, so only its fit to the question tells the two apart."""
    rows = [json.loads(line) for line in (HERE.parent / f"quickstart/{split}.jsonl").read_text().splitlines()]
    return [
        {"prompt": row["prompt"], "chosen": row["response"], "rejected": rows[i - 7 * step]["response"]}
        for step in range(1, others + 1)
        for i, row in enumerate(rows)
    ]


def main() -> None:
    draw = random.Random(17)
    write("pairs-train", preferences("train", 1))
    write("pairs-eval", preferences("eval", 2))

    terms = draw.sample([(a, b) for a in range(10, 100) for b in range(2, 50) if b < a], 420)
    small = draw.sample([(a, b) for a in range(1, 17) for b in range(1, 17)], 256)
    sums = [{"question": f"I have {a} oars and find {b} more. How many now?", "answer": a + b} for a, b in small]
    write("sums-train", sums[:156])
    write("sums-eval", sums[156:])

    labels = draw.choices(list(PROBLEMS), k=200)
    problems = [
        {"text": draw.choice(PROBLEMS[label]).format(a=a, b=b, things=draw.choice(THINGS)), "label": label}
        for label, (a, b) in zip(labels, terms, strict=False)
    ]
    write("problems-train", problems[:160])
    write("problems-eval", problems[160:])


if __name__ == "__main__":
    main()

"""Fits a ridge regression from vectors to the outcomes on half of the people, and scores it on the others."""

import argparse
import csv
from pathlib import Path

import h5py
import numpy as np


def accuracy(vectors: Path, outcomes: dict[int, int]) -> float:
    with h5py.File(vectors) as file:
        x = file["embedding"][:].astype(float)
        y = np.array([2 * outcomes[person] - 1 for person in file["sequence_id"][:]])
    x = np.column_stack([(x - x.mean(0)) / x.std(0), np.ones(len(x))])
    weights = np.linalg.solve(x[::2].T @ x[::2] + np.eye(x.shape[1]), x[::2].T @ y[::2])
    return float(np.mean(np.sign(x[1::2] @ weights) == y[1::2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outcomes", type=Path)
    parser.add_argument("vectors", type=Path, nargs="+")
    arguments = parser.parse_args()
    with arguments.outcomes.open() as file:
        outcomes = {int(row["sequence_id"]): int(row["outcome"]) for row in csv.DictReader(file)}
    for path in arguments.vectors:
        print(f"{path}: {accuracy(path, outcomes):.1%} right")


if __name__ == "__main__":
    main()

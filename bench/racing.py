"""Runs contenders in turns, and prints their ratios."""

import statistics
from collections.abc import Callable

from runs import Run

WARM_UP = 1  # updates that are not timed, on both sides
Contender = tuple[str, Callable[[], Run]]


def speed(run: Run) -> float:
    """Real tokens per second, in the median update."""
    return statistics.median(step["tokens"] / step["seconds"] for step in run.steps[WARM_UP:])


def race(title: str, rounds: int, *contenders: Contender, peers: int = 1) -> None:
    """The others are measured against the fastest of the last `peers` contenders, round by round."""
    print(f"\n{title}", flush=True)
    results = [[run() for _, run in contenders] for _ in range(rounds)]
    fastest = [max(runs[-peers:], key=speed) for runs in results]
    for index, (name, _) in enumerate(contenders):
        own = [runs[index] for runs in results]
        peak = max(run.peak_bytes for run in own)
        line = f"  {name:24} {statistics.median(map(speed, own)):6.0f} tokens/s {peak / 2**30:6.2f} GiB"
        line += f" {statistics.median(run.startup_seconds for run in own):5.1f} s to start"
        if index + peers < len(contenders):
            ratios = [speed(run) / speed(peer) for run, peer in zip(own, fastest, strict=True)]
            line += f"   {statistics.median(ratios):.2f}x the speed ({min(ratios):.2f} to {max(ratios):.2f}),"
            line += f" {peak / max(peer.peak_bytes for peer in fastest):.2f}x the memory"
        print(line, flush=True)

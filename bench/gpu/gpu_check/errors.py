from __future__ import annotations

import sys
from typing import NoReturn


class CheckError(Exception):
    """Fails the present check, and no other."""


class SkipError(Exception):
    """This machine lacks what the present check needs."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise CheckError(problem)


def refuse(problem: str, fix: str) -> NoReturn:
    print(f"error: {problem}\n  fix: {fix}", file=sys.stderr)
    sys.exit(2)

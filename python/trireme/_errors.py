"""An exception for each of the program's exit statuses."""

from typing import Any


class Error(Exception):
    """`result` is what the command printed all the same, such as a plan that does not fit; or None."""

    def __init__(self, cause: str, fix: str, result: Any = None) -> None:
        super().__init__(cause, fix, result)
        self.cause, self.fix, self.result = cause, fix, result

    def __str__(self) -> str:
        return f"{self.cause}\n  fix: {self.fix}"


class InputError(Error, ValueError):
    """The job, or one of its files, is wrong."""


class DoesNotFitError(Error):
    """The job needs more memory than there is."""


class RunError(Error):
    """A fault during the run."""


class StoppedError(Error):
    """A signal or a time limit stopped the run, with nothing lost."""


BY_EXIT_STATUS: dict[int, type[Error]] = {2: InputError, 3: DoesNotFitError, 75: StoppedError}

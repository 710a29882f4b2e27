"""Trireme from Python. Each function runs the program in a process of its own, so no fault can end the interpreter.

run = trireme.train("job.yaml", {"optimizer.lr": 1e-4}, data=dataset)
trireme.generate(run, "What is a star?")
"""

from ._commands import embed, evaluate, export, generate, plan, train
from ._errors import DoesNotFitError, Error, InputError, RunError, StoppedError
from ._run import Run

__all__ = [
    "DoesNotFitError",
    "Error",
    "InputError",
    "Run",
    "RunError",
    "StoppedError",
    "embed",
    "evaluate",
    "export",
    "generate",
    "plan",
    "train",
]

"""Trireme as a milabench benchmark. A definition's `argv` is a job and its overrides."""

import os
from typing import Any

from milabench.commands import CmdCommand
from milabench.pack import Package

PROGRAM = os.environ.get("TRIREME", "trireme")


class Train(CmdCommand):  # type: ignore[misc]
    # milabench copies a command for each device or job, so the words are made from the copy's own settings.
    def _argv(self, **_: Any) -> list[str]:
        pack = self.pack
        ranks = max(1, len(pack.config.get("devices", [])))
        output = pack.dirs.extra / "runs" / pack.tag
        return [PROGRAM, "train", *pack.argv, f"output={output}", f"--ranks={ranks}", "--overwrite=always"]


class Trireme(Package):  # type: ignore[misc]
    base_requirements = ()

    def build_prepare_plan(self) -> Any:
        return CmdCommand(self, PROGRAM, "prepare", *self.argv)

    def build_run_plan(self) -> Any:
        return Train(self)


__pack__ = Trireme

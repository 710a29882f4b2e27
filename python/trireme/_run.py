import html
import json
import os
from pathlib import Path
from typing import Any

from ._call import Call


class Run(os.PathLike[str]):
    """A run's output folder. It stands for that path, and shows its report in a notebook."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()

    @property
    def status(self) -> dict[str, Any]:
        """status.json."""
        return dict(json.loads((self.folder / "status.json").read_bytes()))

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """A dict for each update and evaluation so far; `event` is "step" or "eval"."""
        with (self.folder / "metrics.jsonl").open("rb") as lines:
            return [json.loads(line) for line in lines if line.endswith(b"\n")]

    @property
    def model_path(self) -> Path:
        """What Transformers or PEFT loads."""
        return self.folder / "model"

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        with Call("report") as call:
            call.add(self.folder)
            call.add_flags({"output": call.folder / "report.html"})
            page = Path(call.run(quiet=True)[0]["report"]).read_text("utf-8")
        style = "width: 100%; height: 800px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'

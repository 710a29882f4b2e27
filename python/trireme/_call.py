"""One call of the program: its words, its temporary files, and the wait for its end."""

import codecs
import contextlib
import json
import os
import selectors
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ._errors import BY_EXIT_STATUS, Error, InputError, RunError, StoppedError
from ._progress import Progress
from ._rows import Data, as_json, sources_of
from ._scorer import Scorer

Keys = Mapping[str, Any]


class Call(contextlib.ExitStack):
    def __init__(self, command: str) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="trireme-")))
        self._flags = [command]
        self._operands: list[str] = []
        self._scorers: list[Scorer] = []

    def add(self, *operands: str | os.PathLike[str]) -> None:
        self._operands += [os.fspath(operand) for operand in operands]

    def add_keys(self, keys: Keys | None) -> None:
        for key, value in (keys or {}).items():
            self.add(f"{key}={self._written(key, value)}")

    def add_flags(self, options: Keys) -> None:
        """`max_tokens=9` is --max-tokens=9. None and False leave a flag out."""
        for name, value in options.items():
            flag = "--" + name.replace("_", "-")
            if value is True:
                self._flags.append(flag)
            elif value is not None and value is not False:
                self._flags += [
                    flag,
                    os.fspath(value) if isinstance(value, str | os.PathLike) else self._written(name, value),
                ]

    def sources(self, name: str, data: Data, text_column: str = "text") -> list[str]:
        return sources_of(data, self.folder / f"{name}.jsonl", text_column)

    def add_input(self, name: str, data: Data, text_column: str = "text") -> None:
        for source in self.sources(name, data, text_column):
            self.add_flags({"input": source})

    def _written(self, name: str, value: Any) -> str:
        try:
            return as_json(self._with_scorers(value))
        except (TypeError, ValueError) as error:
            raise InputError(f"{name}: {error}", "give a text, a number, a list or a dict; rows go in data=") from None

    def _with_scorers(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self._with_scorers(inner) for key, inner in value.items()}
        if not callable(value):
            return value
        self._scorers.append(scorer := Scorer(value, self.folder, f"scorer-{len(self._scorers)}"))
        self.enter_context(scorer.socket)
        return scorer.key

    def run(self, quiet: bool) -> list[Any]:
        """Returns the lines of JSON that it printed."""
        progress = Progress(quiet)
        launch = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_launch.py"))]
        with (
            (self.folder / "stdout").open("w+b") as stdout,
            # In a session of its own, it gets each Ctrl-C once, from this process.
            subprocess.Popen(
                [*launch, *self._flags, "--json", *self._operands],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=subprocess.PIPE,
                env=os.environ | {"NO_COLOR": "1", "TRIREME_TERMINAL_COLUMNS": str(progress.columns)},
                start_new_session=True,
            ) as process,
            forwarding_interrupts(process) as interrupts,
        ):
            try:
                self._attend(process, progress)
                status = process.wait()
            except BaseException:
                process.terminate()
                for scorer in self._scorers:
                    scorer.socket.close()
                process.communicate()
                raise
            stdout.seek(0)
            results = [json.loads(line) for line in stdout if line.endswith(b"\n")]
        if interrupts:
            raise KeyboardInterrupt(progress.last_line)
        if status != 0:
            cause = next((scorer.failure for scorer in self._scorers if scorer.failure), None)
            raise error_for(status, progress, results[-1] if results else None, cause) from cause
        return results

    def _attend(self, process: subprocess.Popen[bytes], progress: Progress) -> None:
        """Until stderr ends, which is when every rank has."""
        assert process.stderr is not None
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with selectors.DefaultSelector() as selector:
            selector.register(process.stderr, selectors.EVENT_READ)
            for scorer in self._scorers:
                selector.register(scorer.socket, selectors.EVENT_READ, scorer)
            while True:
                for key, _ in selector.select():
                    if key.data is not None:
                        key.data.serve()
                    elif written := os.read(key.fd, 1 << 20):
                        progress.show(decoder.decode(written))
                    else:
                        return


@contextlib.contextmanager
def forwarding_interrupts(process: subprocess.Popen[bytes]) -> Iterator[list[int]]:
    """The first Ctrl-C has the program save. A second ends it, and breaks out of a scorer too."""
    interrupts: list[int] = []

    def forward(number: int, _frame: object) -> None:
        interrupts.append(number)
        process.send_signal(number)
        if len(interrupts) > 1:
            raise KeyboardInterrupt

    restore: Callable[[], object] | None = None
    if threading.current_thread() is threading.main_thread():
        restore = partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, forward))
    try:
        yield interrupts
    finally:
        if restore:
            restore()


def error_for(status: int, progress: Progress, result: Any, scorer_failure: Exception | None) -> Error:
    kind = BY_EXIT_STATUS.get(status, RunError)
    if scorer_failure:
        return RunError(f"the scorer raised {scorer_failure!r}", "mend it; its traceback is above", result)
    if progress.ending:
        return kind(*progress.ending, result)
    if kind is StoppedError:
        return kind(progress.last_line, "make the same call again", result)
    how = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
    return kind(f"the program {how}, after: {progress.last_line}", "see `trireme explain` on the run's folder", result)

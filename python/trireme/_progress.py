"""Shows the program's stderr where the user looks: in a terminal, a notebook or a log."""

import re
import shutil
import sys

ERASE_LINE = "\r\x1b[K"
ENDING = re.compile(r"(?:^|(?<=\x1b\[K))error: (.*?)\n  fix: (.*)\n", re.DOTALL | re.MULTILINE)


class Progress:
    def __init__(self, quiet: bool) -> None:
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        # A notebook would paint stderr red.
        self._stream = None if quiet else (sys.stdout if in_notebook else sys.stderr)
        self._width = 0  # of the line that is drawn
        self.columns = 120 if in_notebook else (shutil.get_terminal_size().columns if sys.stderr.isatty() else 0)
        self.ending: tuple[str, str] | None = None  # the cause and the fix
        self.last_line = ""

    def show(self, text: str) -> None:
        """The program writes an ending in one piece. It becomes the exception, and so is not shown."""
        if found := ENDING.search(text):
            self.ending = (found[1], found[2])
            text = text[: found.start()]
        for number, piece in enumerate(text.split(ERASE_LINE)):
            # Notebooks know a carriage return, but no code that erases.
            erasure = f"\r{' ' * self._width}\r" if number > 0 else ""
            self._width = len(piece.rpartition("\n")[2]) + (0 if number > 0 or "\n" in piece else self._width)
            self.last_line = piece.strip().rpartition("\n")[2] or self.last_line
            if self._stream is not None:
                print(erasure + piece, end="", file=self._stream, flush=True)

"""A Python function as a scorer. It runs in the caller's process, so it may be a closure or a notebook's own."""

import contextlib
import json
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Score = Callable[[dict[str, Any]], float]


class Scorer:
    def __init__(self, function: Score, folder: Path, name: str) -> None:
        """`folder` is private, which keeps other users from the socket."""
        self._function = function
        self.failure: Exception | None = None
        self.socket = socket.socket(socket.AF_UNIX)
        # A socket's path has at most 107 bytes, and the folder's may have more.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            self.socket.bind(f"/proc/self/fd/{descriptor}/{name}")
        finally:
            os.close(descriptor)
        self.socket.listen()
        relay = str(Path(__file__).with_name("_relay.py"))
        title = getattr(function, "__qualname__", type(function).__name__)  # by which a report tells scorers apart
        self.key = {"command": [sys.executable, "-I", "-S", relay, name, title], "folder": str(folder)}

    def serve(self) -> None:
        """Scores one batch. If the function raises, the scores fall short, and so the program ends in order."""
        connection, _ = self.socket.accept()
        with connection, contextlib.suppress(ConnectionError), connection.makefile("rb") as rows:
            for row in rows.readlines():
                try:
                    score = float(self._function(json.loads(row)))
                except Exception as error:
                    self.failure = error
                    return
                connection.sendall(f"{score!r}\n".encode())

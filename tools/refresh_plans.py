#!/usr/bin/env python3
"""Runs each `$ trireme plan` that opens a console block in docs/clusters.md, and puts its output in the block."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/clusters.md"
PROGRAM = Path(os.environ.get("TRIREME", ROOT / "build/release/bin/trireme")).resolve()
BLOCK = re.compile(r"^(```console\n\$ trireme (plan [^\n]*)\n).*?^```$", re.MULTILINE | re.DOTALL)


def refreshed(block: re.Match[str]) -> str:
    result = subprocess.run([PROGRAM, *shlex.split(block[2])], cwd=ROOT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"trireme {block[2]}\n{result.stderr}")
    return f"{block[1]}{result.stdout}```"


if __name__ == "__main__":
    if not PROGRAM.exists():
        sys.exit(f"{PROGRAM} is not there: run scripts/build, or set TRIREME to the program")
    PAGE.write_text(BLOCK.sub(refreshed, PAGE.read_text()))

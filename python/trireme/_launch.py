"""Becomes the program. This is the `trireme` command, and the first step of each process that the module starts."""

import ctypes
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

PR_SET_PDEATHSIG = 1
DEBIAN_CERTIFICATES = Path("/etc/ssl/certs/ca-certificates.crt")


def main() -> NoReturn:
    program = os.environ.get("TRIREME_PROGRAM") or str(Path(__file__).parent / "bin/trireme")
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # A wheel's libcurl looks only where Debian keeps them.
    if not DEBIAN_CERTIFICATES.exists():
        import ssl

        if certificates := ssl.get_default_verify_paths().cafile:
            os.environ.setdefault("CURL_CA_BUNDLE", certificates)
    try:
        os.execv(program, [program, *sys.argv[1:]])
    except OSError as error:
        print(
            f"error: {program}: {error.strerror}\n  fix: install Trireme again, or set TRIREME_PROGRAM", file=sys.stderr
        )
        sys.exit(4)


if __name__ == "__main__":
    # If the interpreter dies, as when a notebook's kernel restarts, the run saves and ends.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
    main()

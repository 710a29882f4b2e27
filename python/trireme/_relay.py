"""The scorer's program for a Python function: it takes the rows to the caller's process, and brings back the scores."""

import socket
import sys

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as caller:
        caller.connect(sys.argv[1])
        caller.sendall(sys.stdin.buffer.read())
        caller.shutdown(socket.SHUT_WR)
        for line in caller.makefile():
            print(line, end="", flush=True)

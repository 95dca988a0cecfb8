"""The `exec:` program that stands in for Python functions: it joins stdin and stdout to a socket.

It is run as a script, and imports nothing from the package.
"""

import socket
import sys
import threading


def _send_calls(connection: socket.socket) -> None:
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as calls:
        while chunk := calls.read(1 << 16):
            connection.sendall(chunk)
    connection.shutdown(socket.SHUT_RDWR)


def main(address: str) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        threading.Thread(target=_send_calls, args=(connection,), daemon=True).start()
        while chunk := connection.recv(1 << 16):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])

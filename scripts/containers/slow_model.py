"""Answers `A` after a second, and prints each call. Usage: slow_model.py HOST PORT NAME"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.reply({"data": [{"id": sys.argv[3]}]})

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        print("call\n", end="", flush=True)  # One write, so that threads do not share a line.
        time.sleep(1)
        choices = [{"message": {"content": "A"}, "finish_reason": "stop"}]
        self.reply({"choices": choices, "usage": {"prompt_tokens": 100, "completion_tokens": 1}})

    def reply(self, content: dict[str, object]) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, format: str, *args: object) -> None:
        """Only calls are printed."""


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()

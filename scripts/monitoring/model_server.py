"""An OpenAI-compatible server whose models misbehave by name. Usage: model_server.py PORT"""

import itertools
import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODELS = ["steady", "dear", "failing", "locked", "hung"]
steady_calls = itertools.count(1)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/v1/models":
            self.reply(200, {"data": [{"id": name} for name in MODELS]})
        else:
            self.refuse(404, "no such page")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        match json.loads(body)["model"]:
            case "failing":
                self.refuse(400, "this model fails")
            case "locked":
                self.refuse(403, "this model is locked")
            case "hung":
                time.sleep(600)
            case "steady" if next(steady_calls) == 10:
                self.refuse(429, "slow down")
            case _:
                self.answer(prompt_tokens=len(body) // 4)

    def answer(self, prompt_tokens: int) -> None:
        time.sleep(0.05)
        choice = {"message": {"role": "assistant", "content": "A"}, "finish_reason": "stop"}
        usage = {
            "prompt_tokens": prompt_tokens,
            "prompt_tokens_details": {"cached_tokens": prompt_tokens // 2},
            "completion_tokens": 1,
        }
        self.reply(200, {"choices": [choice], "usage": usage})

    def refuse(self, status: int, message: str) -> None:
        self.reply(status, {"error": {"message": message}})

    def reply(self, status: int, content: dict[str, object]) -> None:
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()

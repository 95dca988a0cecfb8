"""Stands in for vLLM under `--serve`: model_server.py NAME PORT. It answers A, and notes starts.

A prompt that holds "poison" kills it. Under the name `sick` it fails its health check once.
"""

import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

name, port = sys.argv[1], int(sys.argv[2])
if name == "broken":
    sys.exit("the weights are torn")
engine = subprocess.Popen(["sleep", "600"])
with open("starts.jsonl", "a") as starts:
    print(json.dumps({"name": name, "engine": engine.pid, "env": dict(os.environ)}), file=starts)
models = [{"id": name}]
is_sick = False


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer({"data": models}, 503 if is_sick else 200)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/v1/load_lora_adapter":
            models.append({"id": body["lora_name"], "parent": name})
        if "poison" in json.dumps(body):
            os._exit(1)
        global is_sick
        if name == "sick" and not os.path.exists("was-sick"):
            is_sick = True
            os.makedirs("was-sick", exist_ok=True)
        self.answer({"choices": [{"message": {"content": "A"}}]}, 503 if is_sick else 200)

    def answer(self, document, status):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()

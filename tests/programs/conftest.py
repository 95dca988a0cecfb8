"""Real SDKs, harnesses and mem0 behind the gateway, against a provider that keeps its own books.

`scripts/install-harnesses.sh` installs them. The binary is the debug build, or `$EVALSWEEP_BIN`.
"""

import json
import os
import subprocess
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BINARY = os.path.abspath(os.environ.get("EVALSWEEP_BIN", ROOT / "target/debug/evalsweep"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
HARNESSES = Path(os.environ.get("HARNESS_HOME", CACHE / "evalsweep/harnesses"))
QUIET = ["HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK"]


class Lab:
    """A folder to run in. The provider answers with `reply(request)`: text, or a whole message."""

    examples = ROOT / "examples"

    def __init__(self, path):
        self.path, self.requests, self.processes = path, [], []
        self.reply = lambda request: "A"
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Provider, bind_and_activate=False)
        self.server.lab, self.server.request_queue_size = self, 256
        self.server.server_bind()
        self.server.server_activate()
        self.url = f"http://127.0.0.1:{self.server.server_port}/v1"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    @staticmethod
    def python(name):
        python = HARNESSES / name / "bin/python"
        assert python.exists(), f"run scripts/install-harnesses.sh {name}"
        return str(python)

    def write(self, name, content):
        (self.path / name).parent.mkdir(exist_ok=True)
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        (self.path / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def start(self, *command):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.path)}
        environment |= {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "the-real-key"}
        environment |= dict.fromkeys(QUIET, "1")
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.processes.append(subprocess.Popen(command, cwd=self.path, env=environment, **options))
        return self.processes[-1]

    def finish(self, *command, status=0):
        process = self.start(*command)
        output, _ = process.communicate(timeout=240)
        assert process.returncode == status, output
        return output

    def evalsweep(self, *arguments, status=0):
        return self.finish(BINARY, *arguments, status=status)

    def run(self, grid, *flags, status=0):
        self.write("grid.json", {"models": ["openai/m"], **grid})
        return self.evalsweep("run", "grid.json", "--out", "out", *flags, status=status)

    def kill_after(self, calls, *arguments):
        process = self.start(BINARY, *arguments)
        while len(self.requests) < calls:
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.005)
        process.kill()
        process.wait()

    def rows(self):
        return list(map(json.loads, (self.path / "out/results.jsonl").read_text().splitlines()))

    def scores(self, model="openai/m"):
        return {row["item_id"]: row["score"] for row in self.rows() if row["model"] == model}

    def summary(self):
        return json.loads((self.path / "out/summary.json").read_text())

    @staticmethod
    def tool_use(name, **arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        return {"tool_calls": [{"id": "use", "type": "function", "function": function}]}

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
            process.stdout.close()
        self.server.shutdown()
        self.server.server_close()


class _Provider(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/v1/models" else 404)
        self.end_headers()
        served = ("m", "n", "judge", "Qwen/Qwen3-32B")
        self.wfile.write(json.dumps({"data": [{"id": it} for it in served]}).encode())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.lab.requests.append(request)
        if self.path.endswith("embeddings"):
            texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
            data = [{"index": at, "embedding": _vector(text)} for at, text in enumerate(texts)]
            answer = {"data": data, "usage": {"prompt_tokens": 100}}
        elif self.path.endswith("responses"):
            text = {
                "type": "output_text",
                "text": self.server.lab.reply(request),
                "annotations": [],
            }
            message = {"type": "message", "id": "0", "role": "assistant", "content": [text]}
            answer = {"id": "0", "status": "completed", "output": [message]}
            answer["usage"] = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        else:
            said = self.server.lab.reply(request)
            message = {
                "role": "assistant",
                **({"content": said} if isinstance(said, str) else said),
            }
            ending = "tool_calls" if "tool_calls" in message else "stop"
            answer = {"id": "0", "object": "chat.completion", "created": 0}
            answer["choices"] = [{"index": 0, "message": message, "finish_reason": ending}]
            answer["usage"] = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        body = json.dumps({"model": request["model"], **answer}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    def handle_one_request(self):
        try:
            super().handle_one_request()
        except (ConnectionError, json.JSONDecodeError):
            # Its client was killed.
            self.close_connection = True

    def log_message(self, *arguments):
        pass


def _vector(text):
    """All are positive, so that any two are alike enough for mem0 to recall."""
    return [zlib.crc32(f"{n}{text}".encode()) % 1024 / 1024 for n in range(1536)]


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()

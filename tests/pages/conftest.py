"""Pages in headless Chromium (or `$CHROMIUM`), against the debug build (or `$EVALSWEEP_BIN`)."""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
BINARY = os.path.abspath(os.environ.get("EVALSWEEP_BIN", ROOT / "target/debug/evalsweep"))
MARKUP = "</script><img src=x onerror=alert(1)>"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        program = os.environ.get("CHROMIUM") or shutil.which("chromium")
        assert program, "install chromium, or set CHROMIUM"
        # Any name but loopback's fails to resolve, so nothing else can be reached.
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=program, args=arguments)


@pytest.fixture
def page(browser):
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page, errors = context.new_page(), []
    page.on("pageerror", errors.append)
    yield page
    context.close()
    assert not errors


class Lab:
    """A folder to run the binary in, and a provider that answers by `reply(model, prompt)`."""

    markup = MARKUP
    examples = ROOT / "examples"

    def __init__(self, path):
        self.path, self.processes = path, []
        self.reply = lambda model, prompt: "A"
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Provider)
        self.server.lab = self
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def start(self, *arguments):
        environment = {
            "OPENAI_API_KEY": "key",
            "OPENAI_BASE_URL": f"http://127.0.0.1:{self.server.server_port}/v1",
        }
        command = [BINARY, *map(str, arguments)]
        self.processes.append(
            subprocess.Popen(
                command, cwd=self.path, env=environment, stdout=subprocess.PIPE, text=True
            )
        )
        return self.processes[-1]

    def run(self, *arguments, status=0):
        process = self.start(*arguments)
        output, _ = process.communicate(timeout=120)
        assert process.returncode == status
        return output

    def serve(self, *arguments):
        """The address that the command prints."""
        return self.start(*arguments).stdout.readline().strip()

    def write_lines(self, name, rows):
        (self.path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))

    def read_lines(self, name):
        return [json.loads(line) for line in (self.path / name).read_text().splitlines()]

    def write_quiz(self, items):
        """Each item's right answer is B."""
        history = ["Tea (green) at four.", MARKUP, "No tea (Green) after six."]
        rows = (
            {"id": f"q{n}", "question": f"Item {n}: {MARKUP}", "documents": [*history, f"Day {n}."]}
            for n in range(items)
        )
        self.write_lines(
            "quiz.jsonl", ({**row, "choices": [MARKUP, "b"], "answer": "B"} for row in rows)
        )

    def unshuffled(self, name):
        """A grid's entry for a dataset whose right option is to stay where it is."""
        parts = {"id": "id", "history": "documents", "question": "question", "options": "choices"}
        lines = [f'{part} = "{{{{ {column} }}}}"' for part, column in parts.items()]
        lines += ['expected = "{{ answer }}"', "shuffle = false"]
        (self.path / "task.toml").write_text("\n".join(lines))
        return {"path": f"{name}.jsonl", "task": "task.toml"}

    @staticmethod
    def item_of(prompt):
        return int(re.search(r"Item (\d+)", prompt)[1])

    @staticmethod
    def free_port():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return probe.getsockname()[1]

    def stop(self, process):
        process.kill()
        process.wait()
        process.stdout.close()

    def close(self):
        for process in self.processes:
            self.stop(process)
        self.server.shutdown()
        self.server.server_close()


class _Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = self.server.lab.reply(request["model"], json.dumps(request["messages"]))
        choices = [{"message": {"content": text}, "finish_reason": "stop"}]
        answer = {"choices": choices, "usage": {"prompt_tokens": 100, "completion_tokens": 1}}
        self.send_response(200 if text else 400)
        self.end_headers()
        self.wfile.write(json.dumps(answer if text else {"error": {"message": MARKUP}}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()

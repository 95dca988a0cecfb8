"""Each guide's files and commands, as written, in one shell. The providers are stand-ins."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from conftest import BINARY, HARNESSES, QUIET, ROOT


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def follow(lab, guide):
    page = (ROOT / "docs" / guide).read_text()
    for name, text in re.findall(r"[Ss]ave this [^`]*`(\S+)`:\n\n```\w+\n(.*?)```", page, re.S):
        lab.write(name, text)
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.S))
    stand_ins = {
        r"scripts/install-harnesses.sh .*": "",
        r"http://127.0.0.1:8000/v1": lab.url,
        r"(0\.0\.0\.0|head):7700": f"127.0.0.1:{free_port()}",
        r"\b6379\b": str(free_port()),
    }
    for pattern, replacement in stand_ins.items():
        script = re.sub(pattern, replacement, script)
    for folder in ("examples", "scripts"):
        shutil.copytree(ROOT / folder, lab.path / folder)
    (lab.path / ".cache/evalsweep").mkdir(parents=True)
    (lab.path / ".cache/evalsweep/harnesses").symlink_to(HARNESSES)
    environment = {"PATH": f"{Path(BINARY).parent}:{os.environ['PATH']}", "HOME": str(lab.path)}
    environment |= {"OPENAI_BASE_URL": lab.url, **dict.fromkeys(QUIET, "1")}
    with (lab.path / "log").open("w") as log:
        options = {"stdout": log, "stderr": log, "start_new_session": True}
        command = ["bash", "-exc", f"sleep 600 &\n{script}"]
        shell = subprocess.Popen(command, cwd=lab.path, env=environment, **options)
        try:
            status = shell.wait(timeout=500)
        finally:
            # The `sleep` keeps the group alive, so that there is always one to end.
            os.killpg(shell.pid, signal.SIGKILL)
    output = (lab.path / "log").read_text()
    assert status == 0, output
    return output


def test_a_first_sweep(lab):
    lab.reply = lambda request: "Ottawa"
    follow(lab, "first-sweep.md")
    assert len(lab.requests) == 4 * 6
    assert [cell["score"] for cell in lab.summary()["cells"]] == [1 / 6] * 4


def test_a_model_release(lab):
    # `datasets` takes a folder of the hub's name before it asks the hub.
    (lab.path / "openai").mkdir()
    files = [{"split": split, "path": "rows.jsonl"} for split in ("train", "test")]
    card = json.dumps({"configs": [{"config_name": "main", "data_files": files}]})
    lab.write("openai/gsm8k/README.md", f"---\n{card}\n---\n")
    rows = [{"question": f"Twice {n}?", "answer": f"Doubled.\n#### {2 * n}"} for n in range(20)]
    lab.write("openai/gsm8k/rows.jsonl", rows)
    lab.reply = lambda request: "The answer is 8."
    follow(lab, "model-release.md")
    assert len(lab.requests) == 3 * (20 + 40)
    assert re.search(r"GSM8K.*Sums with a tool", (lab.path / "release/overall.tex").read_text())
    assert re.search(r"ours .* 5\.0 .* 0\.0", (lab.path / "release/summary.md").read_text())


def test_a_memory_paper(lab):
    memory = json.dumps({"memory": [{"id": "0", "text": "A fact.", "attributed_to": "user"}]})
    lab.reply = lambda request: memory if "response_format" in request else "A"
    follow(lab, "memory-paper.md")
    methods = (lab.path / "paper/methods.tex").read_text()
    assert all(name in methods for name in ("No history", "Full history", "BM25", "mem0"))
    assert (lab.path / "paper/matrix.tex").exists()
    assert (lab.path / "paper/plots/recall-score.pdf").exists()
    assert "A fact." in (lab.path / "prompts.jsonl").read_text()


def test_a_cluster(lab):
    follow(lab, "cluster.md")
    assert len((lab.path / "nightly/results.jsonl").read_text().splitlines()) == 2 * 2 * 360
    assert {it["model"] for it in lab.requests} == {"gpt-5.4-mini", "Qwen/Qwen3-32B"}

"""Each harness gives the prompts and scores that it gives alone. evalscope needs `-m evalscope`."""

import itertools
import json
import re

import pytest

ITEMS = 12
INSPECT_TASK = """
import multiprocessing
from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import model_graded_qa
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import tool

@tool
def double():
    async def execute(x: int):
        '''Doubles.

        Args:
            x: A number.
        '''
        return 2 * x
    return execute

@solver
def trip():
    async def solve(state, _):
        assert state.sample_id != 4, "tripped"
        # Scorers of mathematics fork, to keep a deadline.
        child = multiprocessing.get_context("fork").Process(target=int, daemon=True)
        child.start()
        child.join(30)
        assert child.exitcode == 0
        return state
    return solve

@task
def doubles():
    rows = json_dataset("rows.jsonl", FieldSpec(input="q", target="a"))
    return Task(rows, solver=[trip(), use_tools(double()), generate()], scorer=model_graded_qa())
"""


def number_in(request):
    return int(re.findall(r"Twice (\d+)", json.dumps(request["messages"]))[-1])


def write_rows(lab, name, numbers):
    lab.write(name, [{"q": f"Twice {n}?", "a": str(2 * n)} for n in numbers])


def write_lm_eval_task(lab, name, numbers, **keys):
    write_rows(lab, f"{name}.jsonl", numbers)
    write_rows(lab, "shots.jsonl", range(100, 110))
    files = {"test": str(lab.path / f"{name}.jsonl"), "train": str(lab.path / "shots.jsonl")}
    task = {"task": name, "dataset_path": "json", "dataset_kwargs": {"data_files": files}}
    task |= {"test_split": "test", "training_split": "train", "num_fewshot": 2}
    task |= {"doc_to_text": "{{q}}", "doc_to_target": "{{a}}", "output_type": "generate_until"}
    task["metric_list"] = [{"metric": "exact_match", "aggregation": "mean"}]
    lab.write(f"tasks/{name}.yaml", task | keys)
    lab.reply = lambda request: str(2 * number_in(request) + (number_in(request) % 3 == 0))


def harness(lab, name):
    return "--harness", f"{name}={lab.python(name)}"


def test_a_sample_of_an_lm_eval_task_has_the_whole_tasks_prompts_and_scores(lab):
    write_lm_eval_task(lab, "doubles", range(ITEMS))
    alone = (lab.python("lm-eval"), "-m", "lm_eval", "--tasks", "tasks/doubles.yaml")
    model = f"model=m,base_url={lab.url}/chat/completions"
    alone += ("--model", "local-chat-completions", "--model_args", model, "--apply_chat_template")
    lab.finish(*alone, "--log_samples", "--output_path", "alone")
    logged = map(json.loads, next(lab.path.glob("alone/*/samples*")).read_text().splitlines())
    right = {str(row["doc_id"]): row["exact_match"] for row in logged}
    prompts, lab.requests = [it["messages"] for it in lab.requests], []

    lab.run({"datasets": ["lm-eval://tasks/doubles.yaml"], "sample": 7}, *harness(lab, "lm-eval"))
    assert len(lab.scores()) == 7
    assert lab.scores().items() <= right.items()
    assert [it["messages"] in prompts for it in lab.requests] == [True] * 7


def test_items_that_start_alike_are_asked_together_and_keep_their_scores(lab):
    passage = "{{ (((a | int) // 2 % 3) | string) * 3000 }} {{q}}"
    write_lm_eval_task(lab, "passages", range(ITEMS), num_fewshot=0, doc_to_text=passage)
    grid = {"datasets": ["lm-eval://tasks/passages.yaml"]}
    lab.run(grid, *harness(lab, "lm-eval"), "--concurrency", "1")
    passages = [number_in(request) % 3 for request in lab.requests]
    assert len(list(itertools.groupby(passages))) == 3
    assert lab.scores() == {str(n): n % 3 != 0 for n in range(ITEMS)}


def test_a_group_that_is_not_weighed_by_size_is_the_mean_of_its_tasks(lab):
    write_lm_eval_task(lab, "easy", [1, 2, 4, 5, 7, 8])
    write_lm_eval_task(lab, "hard", [3, 6])
    mean = [{"metric": "exact_match", "weight_by_size": False}]
    lab.write(
        "tasks/both.yaml",
        {"group": "both", "task": ["easy", "hard"], "aggregate_metric_list": mean},
    )
    lab.run({"datasets": ["lm-eval://tasks/both.yaml"]}, *harness(lab, "lm-eval"))
    assert [cell["score"] for cell in lab.summary()["cells"]] == [0.5]


@pytest.mark.parametrize(
    ("dataset", "reason"),
    [("lm-eval://no_such_task", "no_such_task"), ("lm-eval://tasks/odds.yaml", "likelihood")],
)
def test_what_cannot_run_is_refused_before_any_call(lab, dataset, reason):
    odds = {"output_type": "loglikelihood", "metric_list": [{"metric": "acc"}]}
    write_lm_eval_task(lab, "odds", range(3), **odds)
    assert reason in lab.run({"datasets": [dataset]}, *harness(lab, "lm-eval"), status=2)
    assert not lab.requests


def test_inspects_tools_and_grader_work_and_a_crash_costs_one_item(lab):
    def reply(request):
        last = request["messages"][-1]
        if request["model"] == "judge":
            return f"GRADE: {'CI'[number_in(request) % 2]}"
        return (
            last["content"]
            if last["role"] == "tool"
            else lab.tool_use("double", x=number_in(request))
        )

    lab.reply = reply
    write_rows(lab, "rows.jsonl", range(1, ITEMS + 1))
    lab.write("task.py", INSPECT_TASK)
    grid = {"models": ["own/m", "own/n"], "judge": "own/judge", "retries": 0}
    flags = *harness(lab, "inspect"), "--endpoint", f"own={lab.url}"
    lab.run({**grid, "datasets": ["inspect://task.py@doubles"]}, *flags, status=3)
    right = {str(n): 1 - n % 2 for n in range(1, ITEMS + 1)} | {"4": None}
    assert lab.scores("own/m") == lab.scores("own/n") == right
    assert all(row["reply"] == str(2 * int(row["item_id"])) for row in lab.rows() if row["score"])
    assert all("tripped" in row["detail"] for row in lab.rows() if row["score"] is None)
    assert {row["input_tokens"] for row in lab.rows() if row["score"] is not None} == {200}


@pytest.mark.evalscope
def test_an_evalscope_benchmark_takes_its_own_arguments(lab):
    rows = [{"id": n, "question": f"Twice {n}?", "A": str(2 * n), "B": "1"} for n in range(ITEMS)]
    lab.write("quiz/doubles_val.jsonl", [row | {"answer": "A"} for row in rows])
    lab.reply = lambda request: f"ANSWER: {'AB'[number_in(request) % 2]}"
    args = {"local_path": "quiz", "subset_list": ["doubles"]}
    args["prompt_template"] = "{question}\n{choices}\nEnd with ANSWER: and a letter."
    dataset = {"path": "evalscope://general_mcq", "args": args}
    lab.run({"datasets": [dataset]}, *harness(lab, "evalscope"))
    assert lab.scores() == {str(n): 1 - n % 2 for n in range(ITEMS)}


def test_an_inspect_task_that_shuffles_resumes_on_the_same_items(lab):
    task = (lab.examples / "inspect/sums.py").read_text()
    shuffled = "import random; random.shuffle(samples)\n    return Task("
    lab.write("sums.py", task.replace("return Task(", shuffled))
    for _ in range(2):
        lab.run({"datasets": ["inspect://sums.py"], "max_items": 3}, *harness(lab, "inspect"))
    assert len(lab.requests) == 3

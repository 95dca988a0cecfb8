import json
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas
import pytest
from conftest import HORIZON, ITEMS

import evalsweep

EXPECTED = json.loads(Path(__file__).with_name("horizon_expected.json").read_bytes())
ROWS = [json.loads(line) for line in ITEMS.read_bytes().splitlines()]


def test_rows_load_as_they_are_stored():
    items = evalsweep.load_benchmark(dataset=HORIZON)
    assert list(items) == ROWS and items[-1] == ROWS[-1] and items[2:4] == ROWS[2:4]
    assert list(pandas.DataFrame(items)["id"]) == [row["id"] for row in ROWS]
    for count in (0, 3):
        assert list(evalsweep.load_benchmark(dataset=ITEMS, max_items=count)) == ROWS[:count]
    assert len(evalsweep.load_benchmark("mental_state_graphs", HORIZON)) == 3


def test_a_missing_file_or_config_is_named():
    with pytest.raises(evalsweep.InputError, match=r"data/gone\.jsonl"):
        evalsweep.load_benchmark(dataset="data/gone.jsonl")
    with pytest.raises(evalsweep.InputError, match="no config `sample`"):
        evalsweep.load_benchmark("sample", HORIZON)


def test_conversations_are_cut_into_the_expected_sessions():
    parsed = [evalsweep.parse_conversations(row["conversation"]) for row in ROWS]
    turns = [[len(session["turns"]) for session in sessions] for sessions in parsed]
    assert turns == EXPECTED["turns_per_session"]
    assert all(longest in parsed for longest in EXPECTED["sessions_of_longest"].values())
    assert evalsweep.parse_conversations("") == []


def test_a_date_inside_a_turn_starts_no_session():
    text = "Date: 2026-01-02T10:00:00\nAssistant: Party!\nDate: 3 May\nBring food\n"
    [session] = evalsweep.parse_conversations(text)
    assert session["turns"] == [{"role": "assistant", "content": "Party!\nDate: 3 May\nBring food"}]


def test_a_question_needs_only_the_options_and_ends_the_prompt():
    options = json.loads(ROWS[0]["options"])
    question = evalsweep.build_question({"options": options})
    assert f"\nE. {options[4]['option']}\n" in question
    assert evalsweep.build_prompt(ROWS[0]).endswith(question)
    with pytest.raises(evalsweep.InputError, match="`options` has 1 entries"):
        evalsweep.build_question({"options": options[:1]})
    with pytest.raises(evalsweep.InputError, match="no `conversation`"):
        evalsweep.build_prompt({"options": options})


def test_letters_are_read_from_any_thread():
    cases = {"Answer: C": "C", "A good choice is D": "D", "c": "C", "A or C": "", "F": "", None: ""}
    with ThreadPoolExecutor(8) as pool:
        letters = list(pool.map(evalsweep.extract_letter, list(cases) * 50))
    assert letters == list(cases.values()) * 50


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_do_not_share_answers():
    assert evalsweep.extract_letter("A") == "A"
    with multiprocessing.get_context("fork").Pool(3) as pool:
        assert pool.map(evalsweep.extract_letter, "ABCDE" * 50) == list("ABCDE" * 50)
    assert evalsweep.extract_letter("B") == "B"


def printed(results, capsys):
    evalsweep.print_results(results, "demo")
    return {line.split()[0]: line for line in capsys.readouterr().out.splitlines()}


def test_results_are_printed_by_preference_and_generator(capsys):
    pairs = zip(ROWS, EXPECTED["replies"], strict=True)
    lines = printed([{**row, "correct": row["correct_letter"] == r} for row, r in pairs], capsys)
    for label, share, count in [("Overall", 60, 10), ("Evolved", 50, 6), ("sonnet-4.5", 25, 4)]:
        assert f" {share}.0%  [" in lines[label] and lines[label].endswith(f"(n={count})")
    assert "-25.0 pp" in lines["Gap"] and "Without" not in lines


def test_an_empty_group_is_undefined_and_a_failed_call_is_counted(capsys):
    results = [{"correct": c, "has_evolved": True, "generator": "o3"} for c in (True, None, None)]
    lines = printed(results, capsys)
    assert "%" not in lines["Static"] and "pp" not in lines["Gap"] and "2 of 3" in lines["Left"]
    with pytest.raises(evalsweep.InputError, match="result 0: `correct` is 'False'"):
        evalsweep.print_results([{**results[0], "correct": "False"}], "demo")


def test_a_users_items_widen_the_interval(capsys):
    plain = [{"correct": n % 10 < 5, "has_evolved": True, "generator": "o3"} for n in range(200)]
    assert "[43.1, 56.9]" in printed(plain, capsys)["Overall"]
    by_user = [{**row, "user_id": f"user_{n % 10}"} for n, row in enumerate(plain)]
    low = printed(by_user, capsys)["Overall"].split("[")[1].split(",")[0]
    assert 15 < float(low) < 25

use evalsweep_tasks::{read_json, read_letter};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use crate::support::{data, json_lines};

#[test]
fn every_reply_is_read_as_a_careful_reader_would() {
    let mut wrong = Vec::new();
    for case in json_lines(data("answers.jsonl")) {
        let reply = case["reply"].as_str().unwrap();
        let read = read_letter(reply, case["options"].as_u64().unwrap() as usize);
        let read = json!(read.map(|index| char::from(b'A' + index as u8)));
        if read != case["expected"] {
            wrong.push(format!("{reply:?}: {read}, not {}", case["expected"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn json_is_found_however_it_is_wrapped() {
    for reply in [
        r#"{"a": [1, "}"]}"#,
        "Here it is [1]:\n```json\n{\"a\": [1, \"}\",],\n}\n```\nAsk for {more}.",
        "<think>{\"a\": \"a much longer draft\"}</think> Sure {thing: {\"a\": [1, \"}\"]}",
    ] {
        assert_eq!(read_json(reply), Some(json!({"a": [1, "}"]})), "{reply}");
    }
    assert_eq!(read_json("{\"a\": \"two\nlines\"}"), Some(json!({"a": "two\nlines"})));
}

#[test]
fn a_piece_of_broken_json_is_no_answer() {
    for reply in [r#"{"a": {"b": 1}, "c": "cut o"#, r#"{"a": {"b": 1} oops}"#, "no JSON", "7"] {
        assert_eq!(read_json(reply), None, "{reply}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_reply_panics_or_gives_a_letter_out_of_range(
        reply in r#"([A-Fa-f ,.:\n(){}\[\]"\\é答…]|answer is |not | or |\. Actually,|</?think>){0,80}"#
    ) {
        prop_assert!(read_letter(&reply, 4).is_none_or(|index| index < 4));
        prop_assert!(read_json(&reply).is_none_or(|value| value.is_object() || value.is_array()));
    }
}

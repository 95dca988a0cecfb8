use std::collections::{BTreeMap, BTreeSet};

use evalsweep_core::Role;
use evalsweep_generators::{Generation, StandIn};
use jiff::civil::DateTime;
use serde_json::{Value, json};

use crate::support::*;

/// Short talk, but as many months as an item needs.
fn small(mut flags: Value, validators: usize) -> Generation {
    let brief = json!({
        "days": 110, "events_per_week": 4, "preferences_per_domain": 3, "min_exchanges": 2,
        "max_exchanges": 3, "user_words": 3, "assistant_words": 3, "recall_probability": 0.6,
    });
    for (key, value) in brief.as_object().unwrap() {
        flags.as_object_mut().unwrap().entry(key).or_insert(value.clone());
    }
    load("horizon", None, flags, validators).unwrap()
}

fn date(value: &Value) -> DateTime {
    text(value).parse().unwrap()
}

fn parsed(value: &Value) -> Value {
    serde_json::from_str(text(value)).unwrap()
}

fn turns(record: &Value) -> &[Value] {
    list(&record["conversation"]["turns"])
}

fn transcript(records: &[Value]) -> String {
    let mut all = "Conversation History:\n".to_owned();
    for record in records {
        all += &format!("Date: {}\n", text(&record["date"]));
        all.extend(
            record["conversation"]["scenario"].as_str().map(|it| format!("Scenario: {it}\n")),
        );
        for turn in turns(record) {
            let speaker = if turn["role"] == "user" { "User" } else { "Assistant" };
            all += &format!("{speaker}: {}\n", text(&turn["content"]));
        }
    }
    all
}

/// Conversations are in order and refer to events, and provenance leads to the current values.
fn check_timeline(timeline: &Value) {
    let records = list(&timeline["conversation_record"]);
    assert!(records.is_sorted_by(|a, b| date(&a["date"]) < date(&b["date"])));
    let events = BTreeSet::from_iter(
        list(&timeline["event_record"]).iter().map(|it| text(&it["event"]["id"])),
    );
    assert_eq!(events.len(), list(&timeline["event_record"]).len());
    assert!(
        records
            .iter()
            .all(|it| events.contains(text(&it["event_id"])) && turns(it).len().is_multiple_of(2))
    );
    for edge in list(&timeline["timeline_meta"]["dependency_edges"]) {
        assert!(
            ["source", "target"]
                .iter()
                .all(|end| timeline["preferences"][text(&edge[end])].is_object())
        );
    }
    for (id, preference) in timeline["preferences"].as_object().unwrap() {
        let mut values = preference["original_expressed_attributes"].clone();
        for change in list(&preference["evolution_history"]) {
            assert!(
                records
                    .iter()
                    .any(|it| it["event_id"] == change["event_id"] && it["date"] == change["date"])
            );
            for (attribute, shift) in change["attribute_changes"].as_object().unwrap() {
                assert!(values[attribute] == shift["from"] && shift["from"] != shift["to"]);
                values[attribute] = shift["to"].clone();
                let mut later = records
                    .iter()
                    .filter(|it| date(&it["date"]) > date(&change["date"]))
                    .flat_map(turns);
                assert!(later.all(|turn| turn["preference_expressed"][id] != **attribute));
            }
            if let Some(source) = change["edge"]["source"].as_str() {
                let causes = list(&timeline["preferences"][source]["evolution_history"]);
                assert!(causes.iter().any(|cause| cause["event_id"] == change["event_id"]));
            }
        }
        assert_eq!(values, preference["attributes"]);
    }
}

fn check_item(row: &Value, timeline: &Value, validators: usize) {
    let audit = list(&timeline["items"]).iter().find(|it| it["id"] == row["id"]).unwrap();
    let (id, attribute) = (text(&audit["preference_id"]), text(&audit["attribute"]));
    let records = list(&timeline["conversation_record"]);
    let place = records.iter().position(|it| it["event_id"] == audit["event_id"]).unwrap();
    let (earlier, now) = (&records[..place], date(&records[place]["date"]));

    assert!(
        earlier.iter().flat_map(turns).any(|turn| turn["preference_expressed"][id] == attribute)
    );
    let lately =
        earlier.iter().filter(|it| now.duration_since(date(&it["date"])).as_hours() < 30 * 24);
    for turn in lately.flat_map(turns) {
        assert!(
            turn["preference_expressed"][id].is_null() && turn["preference_appealed"][id].is_null()
        );
    }

    let preference = &timeline["preferences"][id];
    let first = &preference["original_expressed_attributes"][attribute];
    let changes =
        list(&preference["evolution_history"]).iter().filter(|it| date(&it["date"]) < now);
    let current = changes
        .filter_map(|it| it["attribute_changes"][attribute].get("to"))
        .next_back()
        .unwrap_or(first);
    let options = parsed(&row["options"]);
    for field in ["letter", "value", "option"] {
        assert_eq!(BTreeSet::from_iter(list(&options).iter().map(|it| text(&it[field]))).len(), 5);
    }
    let holding = |value: &Value| list(&options).iter().find(|it| it["value"] == *value).unwrap();
    assert_eq!(holding(current)["letter"], row["correct_letter"]);
    assert_eq!(row["has_evolved"], current != first);
    assert_eq!(
        row["distractor_letter"],
        if current == first { "" } else { text(&holding(first)["letter"]) }
    );
    assert_eq!(parsed(&row["preference_evolution"]).is_null(), current == first);

    let cut = text(&row["conversation"]).strip_suffix('\n').unwrap();
    assert!(cut.lines().last().unwrap().starts_with("User: "));
    assert_eq!(
        transcript(&records[..=place]),
        format!("{cut}Assistant: {}\n", text(&holding(current)["option"]))
    );

    assert_eq!(list(&audit["history_validation"]).len(), validators);
    for choice in list(&audit["history_validation"]).iter().flat_map(|it| list(&it["choices"])) {
        assert!(choice.is_string() && *choice != row["correct_letter"]);
    }
}

#[test]
fn the_invariants_hold_for_any_seed_even_when_many_replies_are_bad() {
    let (mut letters, mut evolved, mut dropped, mut carried) = (BTreeMap::new(), 0, 0, 0);
    for seed in 0..9 {
        let validators = if seed % 3 == 1 { 5 } else { 0 };
        let generation =
            small(json!({"seed": seed, "users": 2, "life_event_probability": 0.2}), validators);
        let made = Made::by(&Model::sloppy(if seed % 3 == 2 { 55 } else { 0 }), &generation);
        let (rows, users) = (made.rows("benchmark.jsonl"), made.rows("mental_state_graphs.jsonl"));
        assert_eq!(BTreeSet::from_iter(rows.iter().map(|row| text(&row["id"]))).len(), rows.len());
        assert_eq!(
            BTreeSet::from_iter(users.iter().map(|it| text(&it["user_profile"]))).len(),
            users.len()
        );
        for user in &users {
            let timeline = made.json(&format!(
                "timelines/{}.json",
                text(&user["user_id"]).rsplit('/').next().unwrap()
            ));
            check_timeline(&timeline);
            carried += timeline["preferences"].to_string().matches("\"dependency\"").count();
            for row in rows.iter().filter(|row| row["user_id"] == user["user_id"]) {
                check_item(row, &timeline, validators);
                *letters.entry(text(&row["correct_letter"]).to_owned()).or_insert(0) += 1;
                evolved += usize::from(row["has_evolved"] == true);
            }
        }
        dropped +=
            made.report.drops.keys().filter(|what| what.starts_with("conversations")).count();
    }
    let items: usize = letters.values().sum();
    assert!(items > 100 && dropped > 0 && carried > 0, "{items} {dropped} {carried}");
    assert!(evolved > items / 5 && evolved < items, "{evolved} of {items}");
    assert!(letters.len() == 5 && letters.values().all(|count| *count > items / 10), "{letters:?}");
}

#[test]
fn scheduling_changes_nothing() {
    assert_independent_of_scheduling(&small(json!({"users": 2, "days": 60}), 2));
}

#[test]
fn the_defaults_give_both_kinds_of_item_in_under_half_the_originals_calls() {
    let model = Model::sloppy(0);
    let made = Made::by(&model, &load("horizon", None, json!({}), 5).unwrap());
    assert!(model.keys().len() < 1900);
    let [(_, items), (_, evolved), ..] = made.report.counts[..] else { panic!("counts") };
    assert!(0 < evolved && evolved < items, "{evolved} of {items}");
    let card = std::fs::read_to_string(made.dir.path().join("README.md")).unwrap();
    assert!(card.contains("| baseline/shortest |") && card.contains("`vllm/v4`"));
}

#[test]
fn more_users_or_validators_repeat_no_call() {
    let (before, after) = (Model::sloppy(0), Model::sloppy(0));
    Made::by(&before, &small(json!({"users": 1}), 0));
    Made::by(&after, &small(json!({"users": 2}), 3));
    assert!(before.keys().is_subset(&after.keys()));
}

#[test]
fn an_item_without_a_validators_answer_is_not_kept() {
    let mute = Model::scripted(|request| {
        (request.role == Role::Other("validator-2".into())).then(String::new)
    });
    let report = Made::by(&mute, &small(json!({}), 2)).report;
    assert!(
        report.is_empty && report.drops["items dropped: a validator gave no usable answer"] > 0
    );
}

#[test]
fn options_of_unlike_length_are_refused() {
    let reply = json!({"replies": ["aa", "bb", "cc", "dd", "a far longer one"]}).to_string();
    let uneven =
        Model::scripted(move |request| (step(request) == "options").then(|| reply.clone()));
    let made = Made::by(&uneven, &small(json!({}), 0));
    assert!(
        made.report.is_empty
            && made.report.drops["items dropped: no usable reply for `options`"] > 0
    );
    check_timeline(&made.json("timelines/user_1.json"));
}

#[test]
fn paired_expression_types_have_the_same_items_in_other_words() {
    let made = Made::by(&StandIn, &small(json!({"paired_expression_types": ["implicit"]}), 0));
    let (natural, implicit) = (made.rows("benchmark.jsonl"), made.rows("benchmark_implicit.jsonl"));
    assert!(!natural.is_empty() && natural.len() == implicit.len());
    assert!(
        natural
            .iter()
            .zip(&implicit)
            .all(|(a, b)| a["id"] == b["id"] && a["conversation"] != b["conversation"])
    );
}

#[test]
fn a_single_event_is_one_conversation_that_voices_preferences() {
    let flags = json!({"single_event": true, "event_category": "cooking"});
    let timeline = Made::by(&StandIn, &generation("horizon", flags)).json("conversation.json");
    let [record] = list(&timeline["conversation_record"]) else { panic!("one conversation") };
    assert_eq!(
        (turns(record).len(), text(&timeline["event_record"][0]["event"]["category"])),
        (16, "cooking")
    );
    assert!(turns(record).iter().any(|turn| turn["preference_expressed"].is_object()));
}

use std::{fs, path::Path};

use evalsweep_generators::StandIn;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const KIND: &str = "next-message";

fn items(input: &Path) -> Value {
    Made::by(&StandIn, &generation(KIND, json!({"input": input, "pseudonyms": false})))
        .json("dataset.json")
}

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let dir = TempDir::new().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(dir.path().join(name), bytes).unwrap());
    dir
}

/// Two people who take turns, each message a minute after the last.
fn chat(minutes: std::ops::Range<usize>, date: impl Fn(usize) -> String) -> String {
    let rows =
        minutes.map(|n| format!("1,{},\"{}\",message {n},,\n", ["ann", "bo"][n % 2], date(n)));
    format!("AuthorID,Author,Date,Content,Attachments,Reactions\n{}", String::from_iter(rows))
}

fn iso(minute: usize) -> String {
    format!("2024-03-02T09:{minute:02}:00.0000000+01:00")
}

#[test]
fn the_exports_give_the_expected_snippets_and_earlier_messages() {
    let content = |channel: &str, row: usize| {
        let mut files = data("discord").read_dir().unwrap().map(|entry| entry.unwrap().path());
        let file =
            files.find(|path| path.to_string_lossy().contains(&format!("- {channel} ["))).unwrap();
        let record = csv::Reader::from_path(file).unwrap().into_records().nth(row).unwrap();
        json!(record.unwrap()[3].replace("\r\n", "\n"))
    };
    let contents =
        |messages: &Value| Vec::from_iter(list(messages).iter().map(|it| it["Content"].clone()));
    let (items, expected) =
        (items(&data("discord")), fs::read_to_string(data("snippets.jsonl")).unwrap());
    assert_eq!(list(&items).len(), 16);
    for (item, line) in list(&items).iter().zip(expected.lines()) {
        let expected: Value = serde_json::from_str(line).unwrap();
        assert_eq!(item["target"], expected["target"]);
        let rows = list(&expected["rows"]).split_last().unwrap().1.iter();
        let context =
            rows.map(|row| content(text(&expected["channel"]), row.as_u64().unwrap() as usize));
        assert_eq!(contents(&item["context"]), Vec::from_iter(context));
        let earlier =
            text(&expected["earlier"]).split_whitespace().map(|it| it.split_once(':').unwrap());
        let earlier =
            Vec::from_iter(earlier.map(|(channel, row)| content(channel, row.parse().unwrap())));
        assert_eq!(contents(&item["extended_context"]), earlier);
        assert_eq!(item["target_author_profile"].is_null(), earlier.is_empty());
        assert_eq!(list(&item["distractors"]).len(), 3);
    }
}

#[test]
fn an_export_reads_the_same_however_it_was_saved_or_split() {
    let clean = chat(0..16, iso);
    let expected = items(folder(&[("c [1].csv", clean.as_bytes())]).path());
    assert_eq!(list(&expected).len(), 2);
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (first, second, overlapping) = (chat(0..4, iso), chat(4..16, iso), chat(2..16, iso));
    for files in [
        vec![("c [1].csv", &utf16[..])],
        vec![("c [1].CSV", format!("sep=;\n{}\n;;;\n", clean.replace(',', ";")).as_bytes())],
        vec![("c [1].csv", chat(0..16, |n| format!("02-Mar-24 09:{n:02} AM")).as_bytes())],
        vec![("c [1].csv", chat(0..16, |n| format!("3/2/2024 9:{n:02} AM")).as_bytes())],
        vec![("c [1].csv", first.as_bytes()), ("c [1] [part 2].csv", second.as_bytes())],
        vec![
            ("c [1].csv", first.as_bytes()),
            ("c [1] (after 2024-03-01).csv", overlapping.as_bytes()),
        ],
    ] {
        assert_eq!(items(folder(&files).path()), expected, "{}", files[files.len() - 1].0);
    }
}

#[test]
fn words_that_look_like_missing_values_or_links_are_messages() {
    for word in ["None", "NA", "nan", "httpx"] {
        let dir = folder(&[("c.csv", chat(0..6, iso).replace("message 5", word).as_bytes())]);
        assert_eq!(items(dir.path())[0]["target"]["Content"], word);
    }
}

#[test]
fn rows_of_one_minute_keep_their_order() {
    let dir = folder(&[("c.csv", chat(0..16, |_| "28-Mar-23 09:47 AM".into()).as_bytes())]);
    let lengths = |item: &Value| list(&item["extended_context"]).len();
    assert_eq!(Vec::from_iter(list(&items(dir.path())).iter().map(lengths)), [0, 10]);
}

#[test]
fn a_bad_export_is_refused_with_its_cause() {
    for (bytes, cause) in [
        (chat(0..6, |n| format!("3/2/2024 9:{n:02}")).into_bytes(), "--date-order"),
        (chat(0..6, iso).replace(&iso(3), "soon").into_bytes(), "line 5: `Date` \"soon\""),
        (chat(0..6, iso).replace("message 1", "so, no").into_bytes(), "line 3 has more fields"),
        (chat(0..5, iso).into_bytes(), "no snippet"),
        (b"Name,Text\na,b\n".to_vec(), "no header with Author"),
        (b"Author,Date,Content\nRen\xe9e".to_vec(), "line 2 is not UTF-8"),
        (b"Author,Date,Content\n\"a\",\"2024-03-02 09:00\",\"cut".to_vec(), "cut off"),
    ] {
        let dir = folder(&[("c.csv", &bytes)]);
        let message = refusal(KIND, json!({"input": dir.path()}));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn with_pseudonyms_no_name_is_sent_or_written() {
    let model = Model::sloppy(0);
    let made =
        Made::by(&model, &generation(KIND, json!({"input": data("discord"), "pseudonyms": true})));
    let all = format!(
        "{:?}{:?}{}",
        model.prompts("decoys"),
        model.prompts("profile"),
        made.json("dataset.json")
    );
    for name in ["mirelle_k", "tobias.throws", "oyelaran", "Renée", "Kiln Club - Text"] {
        assert!(!all.contains(name), "{name}");
    }
}

#[test]
fn a_shorter_copy_keeps_the_decoys_and_has_new_profiles() {
    let long = Made::by(
        &StandIn,
        &generation(KIND, json!({"input": data("discord"), "context_length": 100})),
    );
    let mut original = long.json("dataset.json")[5].take();
    let earlier = list(&original["extended_context"]).to_vec();
    assert!(earlier.len() > 50);
    original["extended_context"][0]["Content"] = json!("BARE");
    let old = folder(&[(
        "dataset.json",
        json!([original]).to_string().replace("\"BARE\"", "NaN").as_bytes(),
    )]);
    let copy =
        Made::by(&StandIn, &generation(KIND, json!({"input": old.path(), "context_length": 10})));
    let item = &copy.json("dataset.json")[0];
    assert_eq!(list(&item["extended_context"]), &earlier[earlier.len() - 10..]);
    assert_eq!(item["distractors"], original["distractors"]);
    assert_ne!(item["target_author_profile"], original["target_author_profile"]);
}

#[test]
fn a_decoy_that_is_the_real_message_is_asked_for_again_and_then_dropped() {
    let dir = folder(&[("c.csv", chat(0..6, iso).as_bytes())]);
    let generation = generation(KIND, json!({"input": dir.path(), "attempts": 3}));
    let stubborn_for = |attempts| {
        let reply = "```json\n{\"decoys\": [\"x\", \"y\", \"person2: Message 5!\"]}\n```";
        Model::scripted(move |request| (request.attempt < attempts).then(|| reply.into()))
    };
    let relenting = stubborn_for(2);
    assert_eq!(Made::by(&relenting, &generation).report.counts[0], ("items", 1));
    assert!(relenting.prompts("decoys")[2].contains("must all differ"));
    let report = Made::by(&stubborn_for(3), &generation).report;
    assert!(report.is_empty);
    assert_eq!(
        report.drops,
        [("snippets dropped: no usable reply for `decoys`".to_owned(), 1)].into()
    );
}

use std::{fs, io::Write};

use evalsweep_core::DatasetSource;
use evalsweep_tasks::fingerprint;
use serde_json::json;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::support::*;

#[test]
fn jsonl_parquet_and_their_folder_give_the_same_items() {
    let lines = items(&source(data("horizon/benchmark.jsonl"))).unwrap();
    assert_eq!(lines.len(), 10);
    assert_eq!(items(&source(data("horizon/benchmark.parquet"))).unwrap(), lines);
    assert_eq!(items(&source(data("horizon"))).unwrap(), lines);
}

#[test]
fn json_reads_the_same_however_it_was_saved() {
    let path = data("horizon/benchmark.jsonl");
    let (clean, text) = (items(&source(path.clone())).unwrap(), fs::read_to_string(&path).unwrap());
    let rows = json_lines(path);
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [(&str, Vec<u8>); 7] = [
        ("a.jsonl", format!("\u{feff}{}", text.replace('\n', "\r\n\r\n")).into()),
        ("b.jsonl", text.replace('\n', "\r").into()),
        ("c.jsonl", utf16),
        ("d.json", text.into()),
        ("e.jsonl", format!("{:#}", json!(rows)).into()),
        ("f.jsonl", rows.iter().flat_map(|row| format!("{row:#}\n").into_bytes()).collect()),
        ("g.json", json!({"data": rows}).to_string().into()),
    ];
    let folder = Folder::new();
    for (name, bytes) in forms {
        assert_eq!(items(&source(folder.write(name, bytes))).unwrap(), clean, "{name}");
    }
}

#[test]
fn csv_reads_the_same_however_it_was_saved() {
    let folder = Folder::new();
    let read = |text: &str| items(&source(folder.write("rows.csv", text)));
    let clean = read("question,answer\n\"One, two\nand?\",three\nFour?,five\n").unwrap();
    assert_eq!(clean.len(), 2);
    for text in [
        "\u{feff}Question;Answer\r\n\"One, two\r\nand?\";three\r\n;\r\nFour?;five",
        "My quiz\t\n\nquestion \tanswer\t\n\"One, two\nand?\"\tthree\t\nFour?\tfive\t\n",
    ] {
        assert_eq!(read(text).unwrap(), clean, "{text}");
    }
    assert_says(
        &read("question,answer\na,b\nc,d,e\n").unwrap_err(),
        &["line 3 (row 1)", "3 cells"],
    );
    assert_says(&read("question,answer\na,\"b\nc,d\n").unwrap_err(), &["never closed"]);
}

#[test]
fn a_broken_file_is_named_with_its_row() {
    let (folder, good) = (Folder::new(), horizon_row(&[], "hello"));
    let with = |name: &str, value| {
        let mut row = good.clone();
        row[name] = value;
        format!("{good}\n\n{row}\n").into_bytes()
    };
    let cases: [(Vec<u8>, &[&str]); 7] = [
        (with("options", json!("[]")), &["rows.jsonl, line 3 (row 1)", "`options` has 0"]),
        (with("correct_letter", json!("E")), &["row 1", "`correct_letter`", "A to B"]),
        (format!("{good}\n{{\"conversation\": \"cut").into(), &["line 2", "not valid JSON"]),
        (format!("[{good},").into(), &["ends before its closing"]),
        (b"{\"question\": \"caf\xe9\"}".into(), &["UTF-8"]),
        (b"{\"colour\": 1}".into(), &["colour", "task file"]),
        (b"\n".into(), &["no rows"]),
    ];
    for (bytes, words) in cases {
        assert_says(&items(&source(folder.write("rows.jsonl", bytes))).unwrap_err(), words);
    }
    let parquet = fs::read(data("horizon/benchmark.parquet")).unwrap();
    let cut = folder.write("cut.parquet", &parquet[..parquet.len() / 2]);
    assert_says(&items(&source(cut)).unwrap_err(), &["cut.parquet", "Parquet"]);
    assert_says(&items(&source(folder.path().join("absent.json"))).unwrap_err(), &["absent.json"]);
}

#[test]
fn shards_are_read_in_order_unless_the_folder_is_unfinished() {
    let folder = Folder::new();
    for (part, id) in [(1, "b"), (0, "a")] {
        folder.write(
            &format!("data/part-{part}.jsonl"),
            json!({"id": id, "question": "?", "answer": 1}).to_string(),
        );
    }
    let ids: Vec<_> =
        items(&source(folder.path())).unwrap().into_iter().map(|item| item.id).collect();
    assert_eq!(ids, ["a", "b"]);
    folder.write("data/test.jsonl", "");
    folder.write("data/train.jsonl", "");
    assert_says(
        &items(&source(folder.path())).unwrap_err(),
        &["several splits", "test.jsonl, train.jsonl"],
    );
    folder.write("UNFINISHED", "");
    assert_says(&items(&source(folder.path())).unwrap_err(), &["unfinished"]);
}

#[test]
fn probe_is_read_from_a_pair_of_zips() {
    let folder = Folder::new();
    for part in ["inputs", "outputs"] {
        let mut zip = ZipWriter::new(
            fs::File::create(folder.path().join(format!("set_{part}.zip"))).unwrap(),
        );
        for file in fs::read_dir(data("probe").join(part)).unwrap().map(Result::unwrap) {
            let name = format!("set_{part}/{}", file.file_name().display());
            zip.start_file(name, SimpleFileOptions::default()).unwrap();
            zip.write_all(&fs::read(file.path()).unwrap()).unwrap();
        }
        zip.finish().unwrap();
    }
    let unpacked = items(&source(data("probe"))).unwrap();
    assert_eq!(unpacked.len(), 6);
    assert_eq!(items(&source(folder.path())).unwrap(), unpacked);
    assert_eq!(items(&source(folder.path().join("set_inputs.zip"))).unwrap(), unpacked);
}

#[test]
fn the_fingerprint_follows_the_data_and_the_prompt() {
    let folder = Folder::new();
    let prompt = Some(folder.write("prompt.txt", "{{ question }}"));
    let source = DatasetSource { prompt, ..source(folder.write("rows.jsonl", "{}")) };
    let first = fingerprint(&source).unwrap();
    assert_eq!(fingerprint(&source).unwrap(), first);
    folder.write("prompt.txt", "{{ question }}?");
    let second = fingerprint(&source).unwrap();
    folder.write("rows.jsonl", "{}\n{}");
    assert!(first != second && second != fingerprint(&source).unwrap());
}

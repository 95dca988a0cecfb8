//! Tells the shards of one table from splits and variants, which must never be read as one.

use std::{collections::BTreeMap, path::Path};

use evalsweep_core::{
    pattern,
    text::{extension, unzipped},
};

/// Of several formats side by side, the first is read.
const FORMATS: [&str; 7] = ["parquet", "jsonl", "ndjson", "json", "csv", "tsv", "xlsx"];

/// What Hugging Face's tools leave beside the data.
const NOT_DATA: [&str; 3] = ["dataset_info.json", "dataset_infos.json", "state.json"];

pub const SPLITS: [&str; 8] =
    ["test", "validation", "valid", "val", "dev", "eval", "train", "training"];

/// How many choices a message lists.
const MOST_LISTED: usize = 20;

pattern!(OF_MANY, r"^(?<set>.*?)[-_.]?(?<number>[0-9]+)-of-(?<count>[0-9]+)(?:-[0-9a-f]+)?$");
pattern!(
    PART,
    r"(?i)^(?<set>.*?)[-_.]?(?:part|shard|chunk)[-_.]?(?<number>[0-9]+)(?:-[-0-9a-z.]{32,})?$"
);
pattern!(NUMBERED, r"^(?<set>.*?)[-_.]?(?<number>[0-9]+)$");

pub fn format_of(name: &str) -> String {
    extension(&unzipped(Path::new(name)))
}

pub fn is_data(name: &str) -> bool {
    // `~$` marks the lock file of a workbook that is open.
    let file = name.rsplit('/').next().unwrap_or(name);
    FORMATS.contains(&format_of(name).as_str())
        && !NOT_DATA.contains(&file)
        && !file.starts_with("~$")
}

pub fn split_of(name: &str) -> Option<&'static str> {
    let split = |word: &str| SPLITS.into_iter().find(|split| split.eq_ignore_ascii_case(word));
    name.rsplit(['/', '-', '_', '.', ' ']).find_map(split)
}

/// The data files among these, if they are one table. Otherwise what is wrong, and the choices.
pub fn one_table<'a>(names: &[&'a str]) -> Result<Vec<&'a str>, String> {
    let data = || names.iter().copied().filter(|name| is_data(name));
    let Some(format) = FORMATS.into_iter().find(|format| data().any(|it| format_of(it) == *format))
    else {
        return Ok(Vec::new());
    };
    let (files, others): (Vec<_>, Vec<_>) = data().partition(|name| format_of(name) == format);
    // Another format is a copy or a note, unless it is of another split.
    let is_other_split = |name: &&str| {
        split_of(name).is_some() && files.iter().all(|file| split_of(file) != split_of(name))
    };
    let other_splits = Vec::from_iter(others.into_iter().filter(is_other_split));
    if other_splits.is_empty() && are_shards(&files)? {
        return Ok(files);
    }
    Err(format!(
        "it holds several splits or variants ({}); name one file, or join those that belong together \
         with a pattern such as `*.{format}`",
        listed(&[files, other_splits].concat())
    ))
}

pub fn listed(names: &[&str]) -> String {
    let more = names.len().checked_sub(MOST_LISTED).filter(|more| *more > 0);
    let shown = Vec::from_iter(names.iter().copied().take(MOST_LISTED)).join(", ");
    shown + &more.map(|more| format!(" and {more} more")).unwrap_or_default()
}

/// Refuses shards of which some are missing.
fn are_shards(names: &[&str]) -> Result<bool, String> {
    let stems = Vec::from_iter(names.iter().map(|it| unzipped(Path::new(it)).with_extension("")));
    for (pattern, is_marked) in [(&OF_MANY, true), (&PART, true), (&NUMBERED, false)] {
        let found = stems.iter().map(|stem| pattern.captures(stem.to_str()?));
        let Some(found) = found.collect::<Option<Vec<_>>>() else { continue };
        let numbered =
            found.iter().filter_map(|it| Some((it["number"].parse::<usize>().ok()?, it)));
        let numbered = BTreeMap::from_iter(numbered);
        let Some((&first, head)) = numbered.first_key_value() else { continue };
        if numbered.len() < names.len() || found.iter().any(|it| it["set"] != head["set"]) {
            return Ok(false);
        }
        if let Some(count) = head.name("count").and_then(|it| it.as_str().parse::<usize>().ok())
            && count != names.len()
        {
            let held = names.len();
            return Err(format!(
                "it holds {held} of {count} shards; add the others, or name one file"
            ));
        }
        // `level_1` and `level_2` are variants; a counter starts at 0, or is padded.
        let is_counted = head["number"].starts_with('0')
            && numbered.keys().copied().eq(first..first + names.len());
        return Ok(is_marked || is_counted || names.len() == 1);
    }
    Ok(names.len() == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbered_parts_of_one_name_are_one_table() {
        for shards in [
            &["test-00000-of-00002.parquet", "test-00001-of-00002.parquet"][..],
            &["part-1.jsonl.gz", "part-2.jsonl.gz"],
            &["0000.parquet", "0001.parquet"],
            &["rows_01.csv", "rows_02.csv"],
            &["qa1.json"],
        ] {
            assert_eq!(one_table(&[shards, &["README.md"]].concat()).unwrap(), shards);
        }
        for apart in [
            ["train.jsonl", "val.jsonl"],
            ["practice.jsonl", "exam.jsonl"],
            ["train.parquet", "test.csv"],
            ["level_1.json", "level_2.json"],
            ["ruler_4096.jsonl", "ruler_8192.jsonl"],
            ["shots_0.csv", "shots_5.csv"],
            ["a-00000-of-00001.parquet", "b-00000-of-00001.parquet"],
        ] {
            assert!(one_table(&apart).unwrap_err().contains(&apart.join(", ")), "{apart:?}");
        }
        assert!(one_table(&["test-00000-of-00002.parquet"]).unwrap_err().contains("1 of 2 shards"));
    }
}

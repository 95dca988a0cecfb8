//! Which of a repository's files an address means.

use std::collections::{BTreeMap, BTreeSet};

use evalsweep_core::text::suggestion;
use glob::{MatchOptions, Pattern};
use serde_json::Value;

use crate::shards::{SPLITS, is_data, listed, one_table, split_of};

/// Files by their split, where they have one.
type Splits<'a> = BTreeMap<Option<&'a str>, Vec<&'a str>>;

/// `wanted` is a config, perhaps followed by a split, or one file, or a pattern. `card` is the head
/// of the repository's README.
pub fn select<'a>(
    files: &'a [String],
    card: &'a Value,
    wanted: &str,
) -> Result<Vec<&'a str>, String> {
    let is_plain =
        |name: &&str| name.split('/').all(|part| !part.is_empty() && !part.starts_with('.'));
    let mut names = Vec::from_iter(files.iter().map(String::as_str).filter(is_plain));
    names.sort_unstable();
    if let Some(file) = names.iter().find(|name| **name == wanted) {
        return Ok(vec![file]);
    }
    let zip = |word| names.iter().find(|name| name.contains(word) && name.ends_with(".zip"));
    if let ("", Some(inputs), Some(outputs)) = (wanted, zip("inputs"), zip("outputs")) {
        return Ok(vec![inputs, outputs]);
    }
    names.retain(|name| is_data(name));
    if wanted.contains('*') {
        let files = matching(&names, "", &wanted.into());
        return if files.is_empty() {
            Err(format!("no data file matches `{wanted}`"))
        } else {
            Ok(files)
        };
    }
    let (declared, by_folder) = (declared(&names, card), by_folder(&names));
    let default = list(&card["configs"]).iter().find(|config| config["default"] == true);
    let default = default.and_then(|config| config["config_name"].as_str()).unwrap_or("default");
    match (find(&declared, wanted, default), find(&by_folder, wanted, "")) {
        (Some(files), _) => files,
        // A folder's name may stand for a config that the card calls otherwise, but not for a default.
        (None, Some(files)) if declared.is_empty() || !wanted.is_empty() => one_table(&files?),
        _ => {
            let configs = if declared.is_empty() { by_folder } else { declared };
            let known = BTreeSet::from_iter(configs.into_keys().filter(|name| !name.is_empty()));
            let hint = if known.is_empty() { String::new() } else { suggestion(wanted, known) };
            Err(format!("the repository has no data files for the config `{wanted}`{hint}"))
        }
    }
}

/// `None` if there is no such config.
fn find<'a>(
    configs: &BTreeMap<&str, Splits<'a>>,
    wanted: &str,
    default: &str,
) -> Option<Result<Vec<&'a str>, String>> {
    let only = configs.values().next().filter(|_| configs.len() == 1);
    let config = |name: &str| match name {
        "" | "default" => configs.get(name).or(configs.get(default)).or(only),
        name => configs.get(name),
    };
    let (name, last) = wanted.rsplit_once('/').unwrap_or(("", wanted));
    let (splits, split) = match config(wanted) {
        Some(splits) => (splits, None),
        None => (
            config(name).filter(|it| !name.is_empty() || it.contains_key(&Some(last)))?,
            Some(last),
        ),
    };
    let lone = splits.values().next().filter(|_| split.is_none() && splits.len() == 1);
    Some(splits.get(&Some(split.unwrap_or("test"))).or(lone).cloned().ok_or_else(|| {
        let choices =
            splits.iter().flat_map(|(split, files)| split.map_or(files.clone(), |it| vec![it]));
        let choices = listed(&Vec::from_iter(choices));
        format!(
            "it has no `{}` split; end the address with one of {choices}",
            split.unwrap_or("test")
        )
    }))
}

/// The configs that the card lists.
fn declared<'a>(names: &[&'a str], card: &'a Value) -> BTreeMap<&'a str, Splits<'a>> {
    let config = |config: &'a Value| {
        let (folder, mut splits) = (config["data_dir"].as_str().unwrap_or_default(), Splits::new());
        if config["data_files"].is_null() && !folder.is_empty() {
            for name in matching(names, folder, &"**/*".into()) {
                splits.entry(split_of(name)).or_default().push(name);
            }
        }
        for entry in list(&config["data_files"]) {
            let files = matching(names, folder, entry.get("path").unwrap_or(entry));
            splits.entry(entry["split"].as_str()).or_default().extend(files);
        }
        splits.retain(|_, files| !files.is_empty());
        Some((config["config_name"].as_str()?, splits)).filter(|(_, splits)| !splits.is_empty())
    };
    list(&card["configs"]).iter().filter_map(config).collect()
}

/// Where the card says nothing, a config is a folder, apart from `data` and a split's.
fn by_folder<'a>(names: &[&'a str]) -> BTreeMap<&'a str, Splits<'a>> {
    let mut configs = BTreeMap::<_, Splits>::new();
    for name in names {
        let folders = name.rsplit_once('/').map_or("", |(folders, _)| folders);
        let config = folders.split('/').find(|part| *part != "data" && !SPLITS.contains(part));
        configs
            .entry(config.unwrap_or_default())
            .or_default()
            .entry(split_of(name))
            .or_default()
            .push(name);
    }
    configs
}

fn matching<'a>(names: &[&'a str], folder: &str, patterns: &Value) -> Vec<&'a str> {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let pattern = |text| {
        Pattern::new(format!("{}/{text}", folder.trim_matches('/')).trim_start_matches(['.', '/']))
            .ok()
    };
    let patterns =
        Vec::from_iter(list(patterns).iter().filter_map(Value::as_str).filter_map(pattern));
    names
        .iter()
        .copied()
        .filter(|name| patterns.iter().any(|it| it.matches_with(name, options)))
        .collect()
}

/// A card may write one value for a list of one.
fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn chosen(files: &[&str], card: &Value, wanted: &str) -> Result<String, String> {
        let files = Vec::from_iter(files.iter().map(ToString::to_string));
        select(&files, card, wanted).map(|files| files.join(" "))
    }

    #[test]
    fn an_address_may_name_a_split_a_file_a_pattern_or_a_pair_of_zips() {
        let files = ["a/test.jsonl", "a/val.jsonl", "b/train.jsonl", "b/dev.jsonl"];
        let of = |wanted| chosen(&files, &Value::Null, wanted);
        assert_eq!(of("a").unwrap(), files[0]);
        assert_eq!(of("a/val").unwrap(), files[1]);
        assert_eq!(of(files[2]).unwrap(), files[2]);
        assert_eq!(of("a/*.jsonl").unwrap(), files[..2].join(" "));
        assert!(
            of("b").unwrap_err().contains("dev, train") && of("").unwrap_err().contains("a, b")
        );
        let zips = ["set_outputs.zip", "set_inputs.zip"];
        assert_eq!(chosen(&zips, &Value::Null, "").unwrap(), "set_inputs.zip set_outputs.zip");
    }

    #[test]
    fn variants_are_refused_unless_the_card_names_them() {
        let files = ["long.jsonl", "oracle.jsonl", "short-a.jsonl", "short-b.jsonl"];
        assert!(chosen(&files, &Value::Null, "").unwrap_err().contains("long.jsonl, oracle.jsonl"));
        let card = json!({"configs": [
            {"config_name": "oracle", "data_files": "oracle.jsonl"},
            {"config_name": "cut", "data_files": [{"split": "32k", "path": ["short-*"]}, {"split": "1m", "path": "long.jsonl"}]},
        ]});
        assert_eq!(chosen(&files, &card, "oracle").unwrap(), "oracle.jsonl");
        assert_eq!(chosen(&files, &card, "cut/32k").unwrap(), "short-a.jsonl short-b.jsonl");
        assert!(chosen(&files, &card, "cut").unwrap_err().contains("1m, 32k"));
        assert!(chosen(&files, &card, "").unwrap_err().contains("cut, oracle"));
    }
}

//! Replaces the names of authors and channels, before any text leaves the client.

use std::collections::{BTreeMap, HashSet};

use regex::{Captures, Regex, RegexBuilder};

use super::Item;

/// A shorter name is as likely a word, and is replaced only after `@`.
const SHORTEST_BARE_NAME: usize = 3;

/// Each once, in order of appearance.
pub fn authors<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(*name)).map(str::to_owned).collect()
}

struct Names {
    by_author: BTreeMap<String, String>,
    /// Lower-cased, with and without the `#1234`.
    by_spelling: BTreeMap<String, String>,
    mentions: Regex,
}

pub fn apply(items: &mut [Item], authors: &[String]) -> Result<(), regex::Error> {
    // A copy of a dataset that has them keeps its numbering, which its decoys may mention.
    if authors
        .iter()
        .all(|name| name.strip_prefix("person").is_some_and(|it| it.parse::<u32>().is_ok()))
    {
        return Ok(());
    }
    let names = Names::new(authors)?;
    let mut channels = BTreeMap::new();
    let mut rename_channel = |name: &mut String| {
        let next = format!("channel-{}", channels.len() + 1);
        *name = channels.entry(name.clone()).or_insert(next).clone();
    };
    for item in items {
        rename_channel(&mut item.channel);
        for message in
            item.extended_context.iter_mut().chain(&mut item.context).chain([&mut item.target])
        {
            message.author = names.by_author.get(&message.author).cloned().unwrap_or_default();
            message.content = names.hidden_in(&message.content);
            message.channel.iter_mut().for_each(&mut rename_channel);
        }
        for decoy in &mut item.distractors {
            *decoy = names.hidden_in(decoy);
        }
    }
    Ok(())
}

impl Names {
    fn new(authors: &[String]) -> Result<Self, regex::Error> {
        let (mut by_author, mut by_spelling) = (BTreeMap::new(), BTreeMap::new());
        for (author, number) in authors.iter().zip(1..) {
            let pseudonym = format!("person{number}");
            let untagged = author.rsplit_once('#').map_or(&**author, |(name, _)| name);
            for spelling in [author, untagged].into_iter().filter(|name| !name.is_empty()) {
                by_spelling.entry(spelling.to_lowercase()).or_insert(pseudonym.clone());
            }
            by_author.insert(author.clone(), pseudonym);
        }
        let mut spellings: Vec<&String> = by_spelling.keys().collect();
        spellings.sort_by_key(|name| std::cmp::Reverse(name.len()));
        let spellings: Vec<String> =
            spellings.into_iter().map(|name| regex::escape(name)).collect();
        let pattern = format!(r"(@?)\b{{start-half}}({})\b{{end-half}}", spellings.join("|"));
        let mentions =
            RegexBuilder::new(&pattern).case_insensitive(true).size_limit(1 << 30).build()?;
        Ok(Self { by_author, by_spelling, mentions })
    }

    fn hidden_in(&self, text: &str) -> String {
        let replace = |found: &Captures| {
            let (at, name) = (&found[1], &found[2]);
            if at.is_empty() && name.chars().count() < SHORTEST_BARE_NAME {
                return name.to_owned();
            }
            format!("{at}{}", self.by_spelling.get(&name.to_lowercase()).map_or("someone", |p| p))
        };
        self.mentions.replace_all(text, replace).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_replaced_as_whole_words_in_any_case() {
        let names = Names::new(&["Renée#4821", "al", "jo.b (away)"].map(String::from)).unwrap();
        assert_eq!(
            names.hidden_in("@Renée#4821, RENÉE's al dente, @al, Renéenne, jo.b (away)!"),
            "@person1, person1's al dente, @person2, Renéenne, person3!"
        );
    }
}

//! Porter's stemmer (1980), with the departures that NLTK makes by default. Crates have only the
//! plain one, which stems `days` and `day` apart.

const IRREGULAR: &str = "sky>sky skies>sky dying>die lying>lie tying>tie news>news inning>inning innings>inning \
    outing>outing outings>outing canning>canning cannings>canning howe>howe proceed>proceed exceed>exceed succeed>succeed";
const PLURALS: &str = "sses>ss ies>i ss>ss s>";
const COMPOUND: &str = "ational>ate tional>tion enci>ence anci>ance izer>ize bli>ble entli>ent eli>e ousli>ous \
    ization>ize ation>ate ator>ate alism>al iveness>ive fulness>ful ousness>ous aliti>al iviti>ive biliti>ble fulli>ful";
const DERIVED: &str = "icate>ic ative> alize>al iciti>ic ical>ic ful> ness>";
const LAST: &str =
    "al> ance> ence> er> ic> able> ible> ant> ement> ment> ent> ou> ism> ate> iti> ous> ive> ize>";

/// The word is in lower case.
pub fn stem(word: &str) -> String {
    match rules(IRREGULAR).find(|(form, _)| *form == word) {
        Some((_, stem)) => return stem.to_owned(),
        None if word.chars().count() <= 2 => return word.to_owned(),
        None => {}
    }
    let mut word = match word.strip_suffix("ies").filter(|stem| stem.chars().count() == 1) {
        Some(stem) => format!("{stem}ie"),
        None => replaced(word, PLURALS, 0),
    };
    word = without_participle(&word).unwrap_or(word);
    if let Some(stem) =
        word.strip_suffix('y').filter(|it| it.chars().count() > 1 && shape(it).ends_with('c'))
    {
        word = format!("{stem}i");
    }
    for (suffix, dropped) in [("alli", 2), ("logi", 1)] {
        let counted = word.strip_suffix(if suffix == "logi" { "ogi" } else { suffix });
        if word.ends_with(suffix) && counted.is_some_and(|stem| measure(stem) > 0) {
            word.truncate(word.len() - dropped);
        }
    }
    word = replaced(&replaced(&word, COMPOUND, 1), DERIVED, 1);
    word = replaced(
        &word,
        if word.ends_with("sion") || word.ends_with("tion") { "ion>" } else { LAST },
        2,
    );
    if word.strip_suffix('e').is_some_and(|stem| measure(stem) > usize::from(is_short(stem))) {
        word.pop();
    }
    if word.ends_with("ll") && measure(&word) > 1 {
        word.pop();
    }
    word
}

fn rules(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.split_whitespace().filter_map(|rule| rule.split_once('>'))
}

/// By the first rule whose suffix fits, if that leaves enough of the word.
fn replaced(word: &str, list: &str, least_measure: usize) -> String {
    let found = rules(list).find_map(|(suffix, ending)| Some((word.strip_suffix(suffix)?, ending)));
    found
        .filter(|(stem, _)| measure(stem) >= least_measure)
        .map_or(word.to_owned(), |(stem, ending)| [stem, ending].concat())
}

fn without_participle(word: &str) -> Option<String> {
    if let Some(stem) = word.strip_suffix("ied") {
        return Some([stem, if stem.chars().count() == 1 { "ie" } else { "i" }].concat());
    }
    if word.ends_with("eed") {
        return Some(replaced(word, "eed>ee", 1));
    }
    let stem = word
        .strip_suffix("ed")
        .or(word.strip_suffix("ing"))
        .filter(|it| shape(it).contains('v'))?;
    let undoubled = stem
        .chars()
        .next_back()
        .and_then(|last| stem.strip_suffix(last).filter(|it| it.ends_with(last)));
    Some(match undoubled.filter(|_| shape(stem).ends_with('c')) {
        Some(single) if !stem.ends_with(['l', 's', 'z']) => single.to_owned(),
        None if ["at", "bl", "iz"].iter().any(|it| stem.ends_with(it))
            || measure(stem) == 1 && is_short(stem) =>
        {
            format!("{stem}e")
        }
        _ => stem.to_owned(),
    })
}

/// A `c` for each consonant and a `v` for each vowel.
fn shape(word: &str) -> String {
    word.chars().fold(String::new(), |shape, letter| {
        let is_vowel = "aeiou".contains(letter) || letter == 'y' && shape.ends_with('c');
        shape + if is_vowel { "v" } else { "c" }
    })
}

fn measure(stem: &str) -> usize {
    shape(stem).matches("vc").count()
}

fn is_short(stem: &str) -> bool {
    let shape = shape(stem);
    shape == "vc" || shape.ends_with("cvc") && !stem.ends_with(['w', 'x', 'y'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_lose_their_endings() {
        let pairs = "days>day ties>tie dying>die hopping>hop hoping>hope falling>fall agreed>agre happy>happi \
            relational>relat generally>gener biology>biolog adoption>adopt controlling>control aged>age é>é";
        rules(pairs).for_each(|(word, wanted)| assert_eq!(stem(word), wanted));
    }
}

//! The order in which options are shown, where a task shuffles them.

use evalsweep_core::{Digest, Hasher};

use super::Body;
use crate::{
    answers::pattern,
    question::{letter_index, shuffled},
};

// "Both A and B", "(a), (c)", "Only option 2", "Same as B".
pattern!(
    NAMES_OTHERS,
    r"(?i)^\W*(?:\w+ ){0,3}\(?[a-j]\)?(?:(?: ?[,&+/、和与] ?|,? (?:and|or|nor|but not|y|et|und) )\(?[a-j]\)?)+(?:$|[.,;都均]| (?:are|is|only|both|together|above)\b)|",
    r"\b(?:options?|choices?|answers?) \(?[a-j1-9]\)?(?:$|[ .,;])|\b(?:both|neither|either) \(?[a-j1-9]\)? (?:and|n?or) \(?[a-j1-9]\b|",
    r"^(?:only|same as|all but|all except) \(?[a-j]\)?\W*$|^\(?[a-j]\)? only\W*$"
);
pattern!(
    NAMES_A_PLACE,
    r"(?i)\b(?:all|none|both|neither|either|any|each|one|two|some)(?: of)?(?: the)?(?: \w+)? (?:above|below|preceding|previous|foregoing|following)\b|",
    r"\b(?:all|none|both|neither) of (?:these|those|them)\W*$|\b(?:first|second|last) (?:two |three )?(?:options?|choices?|answers?)\b|",
    r"以上|上述|\banteriores\b|ci-dessus|\bgenannten\b"
);
pattern!(
    COVERS_ALL,
    r"(?i)^\W*(?:all|none|neither|both|以上|上述|todas|ninguna|nenhuma|toutes|aucune|alle|keine)"
);

pattern!(OWN_LETTER, r"^\s*(?:\(([A-Za-z])\)|([A-Za-z])\s?[):]|([A-Za-z])\.\s)\s*");

/// The item's options under a seed, and the place of the right one.
pub fn shown(item: &Body, shuffle: bool, seed: u64) -> (Vec<String>, Option<usize>) {
    if !shuffle {
        return (item.options.clone(), item.correct);
    }
    let options = without_own_letters(&item.options).unwrap_or_else(|| item.options.clone());
    let order = order(
        &options,
        seed,
        Hasher::new("options").text(&item.question).json(&item.options).finish(),
    );
    let right = order.iter().position(|index| Some(*index) == item.correct);
    (order.into_iter().map(|index| options[index].clone()).collect(), right)
}

/// If each starts with the letter of its stored place, which would be a second one once it has moved.
fn without_own_letters(options: &[String]) -> Option<Vec<String>> {
    let bare = |(place, option): (usize, &String)| {
        let label = OWN_LETTER.captures(option)?;
        let is_own = letter_index(label.iter().skip(1).flatten().next()?.as_str()) == Some(place);
        option.strip_prefix(&label[0]).filter(|rest| is_own && !rest.is_empty()).map(String::from)
    };
    options.iter().enumerate().map(bare).collect()
}

/// Whether some option means something else in another place, or beside other neighbours.
pub fn refer_to_each_other(options: &[String]) -> bool {
    options.iter().any(|option| NAMES_OTHERS.is_match(option) || NAMES_A_PLACE.is_match(option))
}

/// An option about all those before it stays last. Any other reference keeps them all in place.
fn order(options: &[String], seed: u64, content: Digest) -> Vec<usize> {
    let covers_all = |option: &&String| {
        NAMES_A_PLACE.is_match(option)
            && COVERS_ALL.is_match(option)
            && !NAMES_OTHERS.is_match(option)
    };
    let (free, _) =
        options.split_at(options.len() - options.iter().rev().take_while(covers_all).count());
    let moved = if refer_to_each_other(free) { 0 } else { free.len() };
    shuffled(moved, seed, content).into_iter().chain(moved..options.len()).collect()
}

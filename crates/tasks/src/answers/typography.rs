//! One spelling for what differs only in typography, script or Unicode form.

use icu_normalizer::ComposingNormalizerBorrowed;

use super::pattern;

/// The zeros of Arabic, Persian, and the scripts of South and South-East Asia.
const ZEROS: [u32; 16] = [
    0x660, 0x6f0, 0x966, 0x9e6, 0xa66, 0xae6, 0xb66, 0xbe6, 0xc66, 0xce6, 0xd66, 0xe50, 0xed0,
    0xf20, 0x1040, 0x17e0,
];

const PUNCTUATION: [(&str, char); 7] = [
    ("‘’‚‛ʼ´′", '\''),
    ("“”„‟«»「」『』", '"'),
    ("−‐‑‒–", '-'),
    ("。।۔٫", '.'),
    ("、،٬", ','),
    ("⁄∕", '/'),
    ("\r\t", ' '),
];

// NFKC would join these to the digit before them.
pattern!(RAISED, "[⁰¹²³⁴-⁹⁺⁻ⁿ]+");
pattern!(LOWERED, "([0-9])([₀-₉])");
pattern!(VULGAR, "([0-9])([¼-¾⅐-⅞])");
pattern!(THIN_GROUP, "([0-9])[\u{a0}\u{2009}\u{202f}]([0-9]{3})");
pattern!(INVISIBLE, "[\u{ad}\u{200b}-\u{200f}\u{2060}\u{feff}\u{fe0f}]");

/// NFKC, with ASCII's digits and punctuation for others'.
pub fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.replace(['\r', '\t'], " ");
    }
    let mut text = text.to_owned();
    // A match takes the digit that the next group starts from, so groups need two passes.
    let groups = (&THIN_GROUP, "$1,$2");
    let kept_apart = [(&RAISED, "^$0"), (&LOWERED, "${1}_$2"), (&VULGAR, "$1 $2")];
    for (pattern, replacement) in [(&INVISIBLE, ""), groups, groups].into_iter().chain(kept_apart) {
        text = pattern.replace_all(&text, replacement).into_owned();
    }
    let ascii = |c: char| {
        let digit =
            ZEROS.iter().find_map(|zero| char::from_digit((c as u32).checked_sub(*zero)?, 10));
        digit.or_else(|| Some(PUNCTUATION.iter().find(|(all, _)| all.contains(c))?.1)).unwrap_or(c)
    };
    // NFKC splits some of these, and makes others.
    ComposingNormalizerBorrowed::new_nfkc()
        .normalize_iter(text.chars().map(ascii))
        .map(ascii)
        .collect()
}

/// In lower case, singly spaced, and without the quotes, emphasis and full stop around it.
pub fn plain(text: &str) -> String {
    let spaced =
        Vec::from_iter(folded(text).split_whitespace()).join(" ").to_lowercase().replace('—', "-");
    let is_wrapping = |c| ['"', '\'', '*', '`', ' '].contains(&c);
    let bare =
        spaced.trim_start_matches(is_wrapping).trim_end_matches(|c| is_wrapping(c) || c == '.');
    if bare.is_empty() { spaced } else { bare.to_owned() }
}

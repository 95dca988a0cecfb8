//! Numbers in a reply: `1,000`, `-$3.50`, `3 1/2`, `\frac{3}{4}`, `1e6`. A value is read whole or not
//! at all, since a piece of a root or a power would be scored as another number.

use std::{fmt, ops::Range, sync::LazyLock};

use regex::{Captures, Regex};

use super::{folded, pattern};

/// How far, in bytes, what makes a number part of something larger may be from it.
const REACH: usize = 24;

/// In order: patterns of LaTeX and Markdown, and what each is in plain text.
const SPELLINGS: [(&str, &str); 17] = [
    (r"([0-9])\*\*([0-9])", "$1^$2"),
    (r"\*\*|`|\\(?:left|right|displaystyle)\b|\\[()\[\]]", ""),
    (r"\{,\}|,\\! ?", ","),
    (r"\\,([0-9]{3})\b", ",$1"),
    (r"\\!", ""),
    (r"\\[,;: ]|~|\\q?quad\b", " "),
    (r"\\([$%])", "$1"),
    (r"\^\s*(?:\{\s*\\circ\s*\}|\\circ)|\\degree|°[CF]?", " degrees"),
    (r"\\(?:text|mbox|mathrm)\s*\{\s*([^{}0-9]+)\}(?:\^[23]|\^\{-?[123]\})?", " $1"),
    (r"\\(?:text(?:bf|it|rm)?|mbox|math(?:bf|rm))\s*\{([^{}]*)\}", "$1"),
    (r"([0-9] ?m|\b(?:[ckdm]m|in|ft|yd|mi|inches|feet|meters|units)|/s)\^(?:[23]|\{[23]\})", "$1"),
    (
        r"\\[dtc]?frac\s*(?:\{\s*(-?[0-9.,]+)\s*\}|([0-9]))\s*(?:\{\s*(-?[0-9.,]+)\s*\}|([0-9]))",
        "\u{1}$1$2/$3$4",
    ),
    (r"([0-9]) *\x01", "$1 "),
    (r"(-) *\x01|\x01", "$1"),
    (r"([0-9]) ?(?:\\times|\\cdot|[×x*]) ?10\^(?:\{([-+]?[0-9]+)\}|([-+]?[0-9]+))", "${1}e$2$3"),
    (r"(\A|[={(:$] ?)- ([0-9])", "$1-$2"),
    (r"([$€£¥₹]) ?(-?[0-9.])", "$2"),
];

const SCALES: [(&str, i32); 8] = [
    ("thousand", 3),
    ("million", 6),
    ("billion", 9),
    ("trillion", 12),
    ("千", 3),
    ("万", 4),
    ("亿", 8),
    ("億", 8),
];

pattern!(
    NUMBER,
    r"(?<minus>-|\b(?:negative|minus) |负)?(?:(?<whole>[0-9]+)(?: and)? (?<above>[0-9]+)/(?<below>[0-9]+)|",
    // A plain space groups digits only in a million or more, since "5 100" may be two numbers.
    r"(?<digits>(?:[1-9][0-9]{0,2}(?:(?:,[0-9]{2})*(?:[,'][0-9]{3})+|(?: [0-9]{3}){2,})(?-u:\b)|[0-9]+)",
    r"(?:\.[0-9]+)?|(?-u:\B)\.[0-9]+)(?:[eE](?<exponent>[-+]?[0-9]+))?",
    r"(?: ?/ ?(?<divisor>-?[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?))?)",
    r"(?: ?(?<scale>(?:thousand|[mb]illion|trillion)\b|[千万亿億]))?"
);
pattern!(
    CONTINUES,
    r"(?:[\^_√∛±{}/]|[0-9][.,:]|[0-9][千万亿億]|(?:[0-9)]|\b[a-z]) ?[-+*×·÷]|[0-9] (?:x|or)|\^\(|\([0-9.]+,|",
    r"\\(?:sqrt|pm|times|cdot|div|pi|log|ln|sin|cos|tan)|\b(?:sqrt|root of|log|ln|sin|cos|tan)\(?)(?: ?\()?$|",
    r"(?:[√±]|(?:[0-9)π]|\\pi|\b[b-z]) ?[-+*×·÷/]|[0-9] (?:x|or)|\([0-9.]+,|\\(?:sqrt|pm|times|cdot|div|log|ln|sin|cos|tan)|\b(?:sqrt|root of)) $"
);
pattern!(
    GOES_ON,
    r"^(?:[\^_(]|[.,:/]-?[0-9]|[a-fi-kn-rt-zB-IKMO-UX-Z](?-u:\b)|![ ]*[=*/]|\}\{|\)\^|, ?-?[0-9.]+[)\]]|",
    r" ?(?:[π√±]|\\(?:sqrt|pi|pm|times|cdot|div|frac|log|ln|sin|cos|tan)|(?:pi|sqrt|squared|cubed|factorial)\b|",
    r"[-+*×·÷/] ?(?:[0-9(\\√π]|[a-z]\b))| (?:x|or) -?[0-9])"
);
pattern!(
    STATED,
    r#"(?i)(?:\b(?:answer|respuesta|réponse|resposta|risposta|antwort|ответ)\b"?(?: (?:finale?|correcta|to [^.:\n]{1,40}))?"#,
    r"(?: (?:is|es|est|é|è|ist|lautet|would be|should be|must be)\b\s*:?|\s*[:=])|####|<answer>|",
    r#"(?:答案|答え|정답|答)(?:是|为|為|は|은|:)+)[\s$"]*(?:(?:about|approximately|exactly|therefore|thus|[a-z] ?=) ?)?"#
);
pattern!(NUMBERS_A_LIST, r"^[.)] +\S");
pattern!(WORKS_ON, r"^(?:[ %][^.,;(\n0-9]*)?(?:[0-9]|=)");
pattern!(EXPLAINS, r"^[^0-9]*\b(?:because|since|as|after|not|out of|in|for|per|when|at|on|from)\b");
pattern!(BEFORE_A_VALUE, r"^[\s$+]*(?:[A-Za-z] ?= ?)?$");
pattern!(UNIT, r"^ ?%?(?: ?[\p{L}/]+\.?){0,3}[\s$€£.]*$");

#[derive(Debug, Clone)]
pub struct Number {
    value: f64,
    /// Those of a whole number, which may have more than an `f64` tells apart.
    digits: Option<String>,
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        let digits = self.digits.as_ref().zip(other.digits.as_ref());
        self.value == other.value && digits.is_none_or(|(own, others)| own == others)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.digits {
            Some(digits) if self.value != 0.0 => {
                write!(f, "{}{digits}", if self.value < 0.0 { "-" } else { "" })
            }
            _ => (self.value + 0.0).fmt(f),
        }
    }
}

struct Mention {
    place: Range<usize>,
    /// `None` for a piece of something larger.
    number: Option<Number>,
}

/// The number that a reply gives as its answer: the last that is boxed or stated, or else its last.
pub fn read_number(reply: &str) -> Option<Number> {
    let text = plain(reply);
    let mut mentions = mentions(&text);
    let boxed = last_box(&text).map(|(at, content)| (at, only_number(content)));
    let stated = STATED.find_iter(&text).filter_map(|words| {
        let at = mentions.binary_search_by_key(&words.end(), |it| it.place.start).ok();
        let Some(Mention { place, number }) = at.and_then(|at| mentions.get(at)) else {
            let is_symbolic = text.get(words.end()..)?.starts_with(['\\', '√', 'π']);
            return is_symbolic.then_some((words.end(), None));
        };
        // "Answer:" may head the working, or a list of steps.
        let line = text.get(place.end..)?.lines().next().unwrap_or_default();
        let is_working = match number {
            Some(_) => WORKS_ON.find(line).is_some_and(|it| {
                let is_heading = words.as_str().contains(':');
                (is_heading || line.contains('=')) && !EXPLAINS.is_match(it.as_str())
            }),
            None => line.contains('='),
        };
        let is_step = words.as_str().contains('\n') && NUMBERS_A_LIST.is_match(line);
        (!is_working && !is_step).then(|| (place.start, number.clone()))
    });
    match stated.last().into_iter().chain(boxed).max_by_key(|(at, _)| *at) {
        Some((_, number)) => number,
        None => mentions.pop()?.number,
    }
}

/// The value of a text that is one number and nothing else, but for a unit or an `x =`.
pub fn whole_number(text: &str) -> Option<Number> {
    only_number(&plain(text.trim()))
}

fn only_number(text: &str) -> Option<Number> {
    let [Mention { place, number }] = <[Mention; 1]>::try_from(mentions(text)).ok()?;
    let (before, after) = (text.get(..place.start)?, text.get(place.end..)?);
    number.filter(|_| BEFORE_A_VALUE.is_match(before) && UNIT.is_match(after))
}

/// Where the last box starts, and what it holds.
fn last_box(text: &str) -> Option<(usize, &str)> {
    let (at, opening) = ["\\boxed{", "\\boxed {", "\\fbox{"]
        .iter()
        .filter_map(|it| Some((text.rfind(it)?, it)))
        .max()?;
    let (rest, mut depth) = (text.get(at + opening.len()..)?, 1);
    let end = rest.find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    });
    Some((at, rest.get(..end?)?)).filter(|(_, content)| !content.trim().is_empty())
}

fn plain(text: &str) -> String {
    static COMPILED: LazyLock<[Regex; SPELLINGS.len()]> = LazyLock::new(|| {
        SPELLINGS
            .map(|(pattern, _)| Regex::new(pattern).expect("a fixed pattern, which tests compile"))
    });
    let spellings = COMPILED.iter().zip(SPELLINGS);
    spellings.fold(folded(text), |text, (pattern, (_, plain))| {
        pattern.replace_all(&text, plain).into_owned()
    })
}

fn mentions(text: &str) -> Vec<Mention> {
    let mention = |found: Captures| {
        let mut place = found.get(0)?.range();
        let around = |place: &Range<usize>| {
            let start = text.ceil_char_boundary(place.start.saturating_sub(REACH));
            Some((
                text.get(start..place.start)?,
                text.get(place.end..text.floor_char_boundary(place.end + REACH))?,
            ))
        };
        // After a word or a value, a minus is a hyphen or a subtraction.
        let (lead, _) = around(&place)?;
        let follows_a_value =
            lead.trim_end_matches(' ').ends_with(|c: char| c.is_ascii_digit() || c == ')');
        let is_joined =
            follows_a_value || lead.ends_with(|c: char| c.is_ascii_alphabetic() || c == '%');
        let minus = found.name("minus").map(|it| it.len());
        place.start += minus.filter(|_| is_joined).unwrap_or(0);
        let (before, after) = around(&place)?;
        let is_piece = CONTINUES.is_match(before) || GOES_ON.is_match(after);
        // The 2 of CO2 is no mention of a number at all.
        let is_in_word = !is_piece && before.ends_with(|c: char| c.is_ascii_alphabetic());
        let number = value(&found, minus.is_some() && !is_joined).filter(|_| !is_piece);
        (!is_in_word).then_some(Mention { place, number })
    };
    NUMBER.captures_iter(text).filter_map(mention).collect()
}

fn value(found: &Captures, is_negative: bool) -> Option<Number> {
    let part = |name| found.name(name).map(|it| it.as_str().replace([',', '\'', ' '], ""));
    let float = |name| part(name)?.parse::<f64>().ok();
    let scale = SCALES.iter().find(|(word, _)| part("scale").is_some_and(|it| it == *word));
    let exponent = part("exponent").map_or(Some(0), |it| it.parse::<i32>().ok())?;
    let exponent = exponent.checked_add(scale.map_or(0, |(_, zeros)| *zeros))?;
    let (above, below) = match part("digits") {
        Some(digits) => (digits, float("divisor")),
        None => ((float("whole")? * float("below")? + float("above")?).to_string(), float("below")),
    };
    let size = format!("{above}e{exponent}").parse::<f64>().ok()? / below.unwrap_or(1.0);
    let is_whole = exponent == 0 && below.is_none() && !above.contains('.');
    let digits = is_whole.then(|| above.trim_start_matches('0').to_owned());
    size.is_finite().then_some(Number { value: if is_negative { -size } else { size }, digits })
}

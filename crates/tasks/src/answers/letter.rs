//! Finds the option that a reply chose. In doubt it finds none: a misread is a wrong number.
//!
//! Every lone letter is a mention, and the words around it give it a stance. The last mention
//! that is stated as the answer wins. Failing that, the weaker stances count if they agree.

use serde_json::Value;

use super::{folded, json::json_values, languages, pattern, without_reasoning};
use crate::{
    question::letter_index,
    words::{is_unspaced, words},
};

const ANSWER_KEYS: [&str; 8] =
    ["final_answer", "answer", "choice", "letter", "option", "selected", "selection", "prediction"];
/// How far, in bytes, the words that give a stance may be from the letter.
const REACH: usize = 100;

pattern!(ANSWER_MARKUP, r"(?i)\\boxed\s*\{|<(?:final_)?answer>");
pattern!(OTHER_MARKUP, r"\\[a-z]+\s*\{|\\[()\[\]]|</?[A-Za-z_]{2,}>|</?[biu]>|[*_`$#{}]");
pattern!(
    SECOND_THOUGHT,
    r"(?i)(?:[.!?…\n—]|\bno\b|\bbut\b)[\s,]*",
    r"(?:wait|actually|correction|on second thoughts?|on reflection|scratch that|i mean)(?:,? actually)?\b"
);
// The text before a letter is matched without the word "option" and opening brackets.
pattern!(
    LABEL,
    r"(?i)(?:\b(?:option|choice|letter|candidate|response|reply|message|answer) +|[选選]项|選項|選択肢)?",
    r#"[ ("'\[【]*$"#
);
pattern!(
    STATES,
    r"(?i)(?:(?:\b(?:answer|choice|pick|selection|guess|verdict|prediction|conclusion|decision|",
    r"(?:best|correct|right|real|actual|likeliest|",
    r"most \w+|chosen|selected)(?: \w+){1,2})\b)",
    r#"["']?(?:(?: (?:here|then|to this question))? ?(?:is|was|would be|should be|must be|"#,
    r"has to be|will be|remains)[\s:]*|\s*[:=\-–—→>]+\s*|[ ]*\n\s*)",
    r"|\b(?:i|we)(?:'d|'ll|'m| would| will| am)?(?: have to| still| therefore)? ",
    r"(?:pick|choose|chose|select|say|guess|vote for|go(?:ing)? (?:with|for)|opt for|settle on):?\s*)",
    r"(?:(?:probably|likely|most likely|clearly|definitely|therefore|still|the) *)*$"
);
pattern!(
    REJECTS,
    r"(?i)(?:\b(?:not|never|cannot|neither|nor|than|unlike|except|over|against|without|",
    r"instead of|rul(?:e|ed|es|ing) out|eliminat\w+|reject\w*|exclud\w+|discard\w*|avoid\w*)|n't)",
    r"(?: (?:be|pick|choose|select|say|think|believe|go with|it's|it is|the answer is))* *$|",
    r"\b(?:wrong|incorrect|worst|weakest|least \w+|tempting|second[- ]best|next best|first|initial|",
    r"earlier|previous)(?: \w+){0,2} ?(?:is|was|would be|:) *$"
);
pattern!(
    DOUBTS,
    r"(?i)\b(?:if|whether|unless|either|between|both|suppose|assuming|might|could|e\.g|",
    r"for example|such as|can't|cannot|unable|not sure|unsure|you|someone|some)\b[^.!?\n,;]*$"
);
pattern!(
    NAMES,
    r"(?i)\b(?:plan|vitamin|grade|type|class|section|part|user|person|speaker|room|team|gate|",
    r"appendix|figure|table|series|size|mr|mrs|ms|dr|statement|step|case|equation|point)\.? \(?$"
);
pattern!(
    CONCLUDES,
    r"(?i)(?:^|[.!?\n:]|\b(?:it's|it is|it must be|it has to be|so|therefore|thus|hence|overall|",
    r"definitely|probably|likely|clearly|certainly|think|go(?:ing)? with|leaves|towards?|choose|",
    r"pick|select|prefers?|fits best is|next is|next message is|message is|option is|response is|reply is))[\s,:]*$"
);
pattern!(
    IS_PRAISED,
    r"(?i)^ (?:(?:is|seems|looks|would be|sounds|feels|appears)(?: to be| like)? ",
    r"(?:clearly |probably |definitely )?(?:the |my )?",
    r"(?:best|correct|right|real|answer|pick|choice|one|closest|likeliest|most \w+)\b|it is\b|wins\b|",
    r"(?:fits|matches|suits|aligns|works)[^.,;\n]{0,50}\bbest\b|best \w+s\b)"
);
pattern!(
    IS_REJECTED,
    r"(?i)^[ :.\-–—]+(?:(?:is|seems|looks|sounds|feels|was|would be) )?",
    r"(?:too|not|wrong|incorrect|unlikely|out|less|isn't|doesn't|does not|can't|cannot|wouldn't|",
    r"ignores|misses|fails)\b|^\? *no\b"
);
pattern!(
    FAULTS,
    r"(?i)^[:.\-–— ]+(?:this|it)(?: one)? (?:is too|is not|is wrong|is unlikely|doesn't)\b"
);
pattern!(
    JOINS,
    r#"(?i)^[)\]"']? ?(?:[,/&;+]|,? ?\(?(?:or|and|vs\.?|to|through|y|o|ou|et|e|und|oder|и|или|或者?|和|与|及|と|か|와|과|또는)"#,
    r#"(?: (?:maybe|possibly|perhaps))?) ?(?:\nanswer: )?(?:option )?[(\["']?$"#
);
pattern!(
    FOLLOWS_NO_PRONOUN,
    r"^ (?:is|because|since|as|or|and|with|for|which|fits|matches|seems|best)\b"
);
// `f(x)`, `I(t)`, `P(2, 3)`.
pattern!(ARGUMENTS, r"^\((?:[A-Za-z]{0,2}[-+*/^=|,. 0-9])*[A-Za-z]{0,2}\)");
pattern!(IN_ARGUMENTS, r"(?:^|[^A-Za-z])(?:[A-Za-z]|sin|cos|tan|log|ln|exp)\($");
pattern!(
    OPENS,
    r#"(?i)^\W*(?:(?:the |my )?(?:(?:final|correct|best|right) )?(?:answer|option|choice)(?: is)?\W*|\p{Han}{1,6}\W*)?"#,
    r#"(?<letter>[A-Z])(?:[)\]"']|[.,:!]| *$| *\n| [-–—(]| because| since)"#
);
pattern!(
    FOLLOWS_A_LETTER,
    r"^ (?:is|was|and|or|because|since|as|would|could|might|may|can|will|but|with|for|best|it|",
    r"isn't|doesn't|\w+[^su\W]s)\b"
);

#[derive(Clone, Copy, PartialEq)]
enum Stance {
    /// "The answer is B", "I'd pick B".
    Stated,
    /// On a line of its own.
    Alone,
    /// Labels a line, as in the list of options.
    Label,
    /// "B fits best".
    Praised,
    /// Ends a sentence such as "Definitely B."
    Concluded,
    Rejected,
    Passing,
}

struct Mention {
    at: usize,
    index: usize,
    stance: Stance,
    /// One of "A or C".
    undecided: bool,
}

/// The index of the chosen option: by its letter, or by being quoted whole.
pub fn read_choice(reply: &str, options: &[String]) -> Option<usize> {
    let is_quoted = |(_, option): &(usize, &String)| words(reply).eq(words(option));
    let mut quoted = options.iter().enumerate().filter(is_quoted);
    match (quoted.next(), quoted.next()) {
        (Some((index, _)), None) if words(reply).any(|word| letter_index(&word).is_none()) => {
            Some(index)
        }
        _ => read_letter(reply, options.len()).or_else(|| with_its_text(&plain(reply), options)),
    }
}

/// "The cause is C. Low oil pressure.", where no other option is still in question.
fn with_its_text(text: &str, options: &[String]) -> Option<usize> {
    let mentions = mentions(text);
    mentions.iter().find_map(|mention| {
        let is_quoted = words(text.get(mention.at + 1..)?).eq(words(options.get(mention.index)?));
        let is_open = |other: &Mention| other.at < mention.at && other.stance != Stance::Rejected;
        let lead = text.get(..mention.at)?.trim_end_matches('(');
        let is_firm =
            mention.stance == Stance::Passing && !DOUBTS.is_match(lead) && !text.ends_with('?');
        (is_quoted && is_firm && lead.ends_with(" is ") && !mentions.iter().any(is_open))
            .then_some(mention.index)
    })
}

/// A reply that was cut off, if it opens with the option that all of it chooses.
pub fn opening_choice<'a>(cut_off: &'a str, options: &[String]) -> Option<&'a str> {
    let opening =
        OPENS.captures(&plain(cut_off)).and_then(|found| letter_index(&found["letter"]))?;
    (read_choice(cut_off, options) == Some(opening)).then_some(cut_off)
}

/// The index, from 0 for A, of the letter that a reply chose among so many options.
pub fn read_letter(reply: &str, options: usize) -> Option<usize> {
    let reply = without_reasoning(reply);
    let bare = |text: &str| letter_index(text.trim_matches(|c: char| !c.is_alphanumeric()));
    let reply = json_answer(&reply).map_or(reply, Into::into);
    bare(&reply).or_else(|| in_prose(&plain(&reply))).filter(|index| *index < options)
}

fn json_answer(reply: &str) -> Option<String> {
    json_values(reply).iter().rev().filter_map(Value::as_object).find_map(|object| {
        let field = |key: &&str| object.iter().find(|(name, _)| name.eq_ignore_ascii_case(key));
        let (_, value) = ANSWER_KEYS.iter().find_map(field)?;
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        Some(
            value.as_array().map_or_else(
                || text(value),
                |all| Vec::from_iter(all.iter().map(text)).join(" and "),
            ),
        )
    })
}

fn plain(reply: &str) -> String {
    let text = folded(reply);
    let text = ANSWER_MARKUP.replace_all(&text, "\nanswer: ");
    OTHER_MARKUP.replace_all(&text, "").trim().to_owned()
}

fn in_prose(text: &str) -> Option<usize> {
    let mut mentions = mentions(text);
    if let Some(turn) = SECOND_THOUGHT.find_iter(text).last().map(|found| found.end()) {
        let is_revision = |mention: &Mention| {
            mention.at >= turn && !matches!(mention.stance, Stance::Rejected | Stance::Passing)
        };
        if mentions.iter().any(is_revision) {
            mentions.retain(|mention| mention.at >= turn);
        } else if text
            .get(turn..)
            .is_some_and(|rest| words(rest).next().is_some_and(|word| word == "no"))
        {
            return None;
        } else if let Some(mention) =
            mentions.iter().find(|mention| (turn + 1..=turn + 2).contains(&mention.at))
        {
            // "Actually, C".
            return (mention.stance == Stance::Passing && ends_sentence(after(text, mention.at)))
                .then_some(mention.index);
        }
    }
    let chosen = choose(&mentions)?;
    let retracts = |later: &Mention| {
        later.at > chosen.at && later.index == chosen.index && later.stance == Stance::Rejected
    };
    (!chosen.undecided && !mentions.iter().any(retracts)).then_some(chosen.index)
}

fn choose(mentions: &[Mention]) -> Option<&Mention> {
    let with = |stance| mentions.iter().filter(move |mention| mention.stance == stance);
    if let Some(stated) = with(Stance::Stated).next_back() {
        let contradicts = |later: &Mention| later.at > stated.at && later.index != stated.index;
        return (!with(Stance::Alone).any(contradicts)).then_some(stated);
    }
    // Several labels are a walk through the options, not a choice.
    let is_walk = with(Stance::Label).nth(1).is_some();
    let label = with(Stance::Label).filter(|_| !is_walk);
    let mut firm: Vec<_> = with(Stance::Alone).chain(with(Stance::Praised)).collect();
    if firm.is_empty() {
        firm.extend(label.chain(with(Stance::Concluded)));
    } else {
        firm.extend(label.filter(|label| label.at <= 1));
    }
    let last = *firm.last()?;
    firm.iter().all(|mention| mention.index == last.index && !mention.undecided).then_some(last)
}

fn mentions(text: &str) -> Vec<Mention> {
    let mut found: Vec<Mention> = Vec::new();
    for (at, c) in text.char_indices().filter(|(_, c)| c.is_ascii_alphabetic()) {
        let start = text.ceil_char_boundary(at.saturating_sub(REACH));
        let (before, after) = (text.get(start..at).unwrap_or_default(), after(text, at));
        if !stands_alone(before, after) {
            continue;
        }
        let between = |last: &Mention| text.get(last.at + 1..at).filter(|gap| gap.len() < REACH);
        let joins = |gap| JOINS.is_match(gap) || (gap == " " && c.is_ascii_uppercase());
        let joined = found.last().and_then(between).is_some_and(joins);
        let Some(mut stance) = stance(c, before, after, joined) else { continue };
        // Further down, "(a)" numbers a part of the working.
        if stance == Stance::Label && c.is_ascii_lowercase() && at > 1 {
            stance = Stance::Passing;
        }
        // In "B, A is too formal" and "not A, B" the comma joins nothing.
        let is_contrast =
            |last: &Mention| last.stance == Stance::Rejected && before.ends_with(", ");
        let last = found
            .last_mut()
            .filter(|last| joined && stance != Stance::Rejected && !is_contrast(last));
        let undecided = last.is_some();
        if let Some(last) = last {
            last.undecided = true;
            if last.stance == Stance::Rejected {
                stance = Stance::Passing;
            }
        }
        let index = usize::from(c.to_ascii_uppercase() as u8 - b'A');
        // And then so did the "(a)" that the reply opened with.
        if let Some(first) =
            found.first_mut().filter(|it| it.stance == Stance::Label && it.index + 1 == index)
            && stance == Stance::Passing
            && c.is_ascii_lowercase()
            && after.starts_with(')')
        {
            first.stance = Stance::Passing;
        }
        found.push(Mention { at, index, stance, undecided });
    }
    found
}

fn after(text: &str, at: usize) -> &str {
    text.get(at + 1..text.floor_char_boundary(at + REACH)).unwrap_or_default()
}

/// Not part of a word, nor of "I'd", "e.g.", "B-side", "N/A", "C++" or "f(x)".
fn stands_alone(before: &str, after: &str) -> bool {
    fn is_attached(mut side: impl Iterator<Item = char>) -> bool {
        let in_word =
            |c: char| c.is_alphanumeric() && !is_unspaced(c) && !languages::joins_particles(c);
        match side.next() {
            Some('\'' | '-' | '.') => side.next().is_some_and(in_word),
            next => next.is_some_and(|c| in_word(c) || c == '+'),
        }
    }
    let is_function = || ARGUMENTS.is_match(after) || IN_ARGUMENTS.is_match(before);
    !is_attached(before.chars().rev())
        && !is_attached(after.chars())
        && !before.ends_with("N/")
        && !is_function()
}

fn ends_sentence(after: &str) -> bool {
    let rest = after.trim_start_matches([' ', ')', ']', '"', '\'']);
    rest.is_empty() || rest.starts_with(['.', '!', '\n'])
}

/// `None` where the letter is a word or a name.
fn stance(letter: char, before: &str, after: &str, joined: bool) -> Option<Stance> {
    let label = LABEL.find(before).map_or(before.len(), |found| found.start());
    let (lead, label) = before.split_at_checked(label)?;
    let is_bracketed = after.starts_with([')', ']']);
    let after = after.trim_start_matches([')', ']', '】', '"', '\'']);
    let starts_line =
        lead.trim_end_matches([' ', '-', '>']).chars().last().is_none_or(|c| c == '\n');
    let is_stated_abroad = languages::states(lead, after);
    let is_stated = (STATES.is_match(lead) || is_stated_abroad) && !DOUBTS.is_match(lead);
    let runs_on = !is_bracketed
        && after.strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    let is_named = label.contains(char::is_alphabetic);
    let in_sentence = is_named || lead.ends_with(char::is_alphabetic);
    let is_word = match letter {
        'A' | 'I'
            if is_stated_abroad && (!after.is_ascii() || languages::follows_a_letter(after)) =>
        {
            false
        }
        'I' => runs_on && !FOLLOWS_NO_PRONOUN.is_match(after),
        'A' => runs_on && !in_sentence && !FOLLOWS_A_LETTER.is_match(after),
        'a' | 'i' if runs_on => !after.starts_with(" or "),
        // Words in the Romance languages.
        'e' | 'o' | 'y' if runs_on => true,
        'a'..='z' => {
            !(is_stated || is_bracketed || is_named || joined || (starts_line && !runs_on))
        }
        _ => false,
    };
    if is_word || NAMES.is_match(before) {
        return None;
    }
    let rest_of_line = after.lines().next().unwrap_or_default().trim();
    let is_labelling =
        is_bracketed || rest_of_line.starts_with(['.', ':', ',', '-', '–', '—', '(']);
    // What follows a label may be the option's own text, which can say anything.
    let is_faulted = match starts_line && is_labelling {
        true => {
            rest_of_line.starts_with("is ") && IS_REJECTED.is_match(after)
                || is_named && FAULTS.is_match(rest_of_line)
        }
        false => IS_REJECTED.is_match(after),
    };
    Some(if REJECTS.is_match(lead) || languages::rejects(lead, after) {
        Stance::Rejected
    } else if languages::doubts(lead) {
        Stance::Passing
    } else if is_stated && !after.starts_with('?') && !(runs_on && IS_REJECTED.is_match(after)) {
        // "Answer:" above a walk through the options states nothing.
        if starts_line && runs_on { Stance::Passing } else { Stance::Stated }
    } else if starts_line && rest_of_line.trim_matches(['.', '!']).is_empty() {
        Stance::Alone
    } else if is_faulted {
        Stance::Rejected
    } else if DOUBTS.is_match(lead) {
        Stance::Passing
    } else if IS_PRAISED.is_match(after) {
        Stance::Praised
    } else if starts_line && is_labelling {
        Stance::Label
    } else if CONCLUDES.is_match(lead) && (ends_sentence(after) || gives_reason(after)) {
        Stance::Concluded
    } else {
        Stance::Passing
    })
}

fn gives_reason(after: &str) -> bool {
    let rest = after.trim_start_matches([',', ' ']);
    ["because ", "since ", "as it ", "though ", "here."].iter().any(|word| rest.starts_with(word))
}

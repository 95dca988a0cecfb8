//! Tells a reply's answer from its reasoning, which a server without a parser for it leaves in the text.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde::de::IgnoredAny;

/// Patterns of what opens and closes reasoning, by model family.
const MARKS: [(&str, &str); 9] = [
    (r"<(?:\w+[:_])?think>", r"</(?:\w+[:_])?think>"),
    (r"<(?:thinking|thought|reasoning)>", r"</(?:thinking|thought|reasoning)>"),
    (r"\[THINK\]|◁think▷", r"\[/THINK\]|◁/think▷"),
    (
        r"<\|(?:begin_of_thought|START_THINKING|inner_prefix)\|>",
        r"<\|(?:end_of_thought|END_THINKING|inner_suffix)\|>",
    ),
    (r"<\|channel>thought", r"<channel\|>"),
    // gpt-oss, and the same from a server that drops special tokens.
    (
        r"<\|channel\|>(?:analysis|commentary)",
        r"<\|channel\|>final[^<]*(?:<\|constrain\|>\w*)?<\|message\|>",
    ),
    (r"\A\s*analysis(?<first>[A-Z0-9])", r"assistantfinal"),
    (r"\A\s*Here is my thought process:", r"(?m)^Here is my response:"),
    (r"\A\s*Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),
];

/// What these families put around the answer itself.
const WRAPPERS: &str = concat!(
    r"<\|start\|>assistant|<\|(?:end|return|(?:begin|end)_of_(?:solution|box)|(?:START|END)_RESPONSE)\|>|",
    r"\[END FINAL RESPONSE\]|\A\s*final(?<first>[A-Z0-9])"
);

struct Patterns {
    any: Regex,
    marks: [(Regex, Regex); MARKS.len()],
    wrappers: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let compiled =
        |pattern: &str| Regex::new(pattern).expect("a fixed pattern, which tests compile");
    let all = MARKS.iter().flat_map(|(open, close)| [*open, *close]).chain([WRAPPERS]);
    let any = Vec::from_iter(all.map(|it| format!("(?:{})", it.replace("?<first>", "?:"))));
    Patterns {
        any: compiled(&any.join("|")),
        marks: MARKS.map(|(open, close)| (compiled(open), compiled(close))),
        wrappers: compiled(WRAPPERS),
    }
});

/// The answer and the reasoning. A chat template may have put the opening mark in the prompt, and a
/// reply that is cut off lacks the closing one.
pub fn split(reply: &str) -> (Cow<'_, str>, String) {
    let (mut answer, mut reasoning) = (Cow::Borrowed(reply), String::new());
    // In JSON a mark is only quoted.
    if !PATTERNS.any.is_match(reply) || serde_json::from_str::<IgnoredAny>(reply).is_ok() {
        return (answer, reasoning);
    }
    for (open, close) in &PATTERNS.marks {
        let (mut stretches, mut kept) = (close.split(&answer).peekable(), String::new());
        while let Some(stretch) = stretches.next() {
            let (said, thought) =
                match open.find(stretch).and_then(|it| stretch.split_at_checked(it.start())) {
                    Some((said, thought)) => (said, open.replace_all(thought, "$first")),
                    None if stretches.peek().is_some() => ("", stretch.into()),
                    None => (stretch, "".into()),
                };
            kept += said;
            reasoning += &thought;
        }
        drop(stretches);
        answer = kept.into();
    }
    let answer = from_first_line(&PATTERNS.wrappers.replace_all(&answer, "$first")).to_owned();
    (answer.into(), reasoning.trim().to_owned())
}

/// Drops the blank lines, or the one space, that a text opens with. Code keeps its indentation.
pub fn from_first_line(text: &str) -> &str {
    let gap = text.strip_suffix(text.trim_start()).unwrap_or_default();
    let line = gap.rfind('\n').and_then(|end| text.get(end + 1..)).unwrap_or(text);
    if line.starts_with("  ") || line.starts_with('\t') { line } else { line.trim_start() }
}

pub fn without_reasoning(reply: &str) -> Cow<'_, str> {
    split(reply).0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasoning_is_removed_however_it_is_marked() {
        for reply in [
            "<think>A?</think>\nB",
            "A?</think>B",
            "[THINK]A?[/THINK]B",
            "<seed:think>A?<seed:cot_budget_reflect>x</seed:cot_budget_reflect></seed:think>B",
            "◁think▷A?◁/think▷B",
            "<|channel|>analysis<|message|>A?<|end|><|start|>assistant<|channel|>final<|message|>B<|return|>",
            "<|start|>assistant<|channel|>final <|constrain|>json<|message|>B",
            "analysisWe need A?assistantfinalB",
            "finalB",
            "<|begin_of_thought|>A?<|end_of_thought|><|begin_of_solution|>B<|end_of_solution|>",
            "Here is my thought process:\nA?\nHere is my response:\nB",
            "B<thinking>or A",
        ] {
            assert_eq!(without_reasoning(reply), "B", "{reply}");
        }
        for cut_off in [
            "[THINK]It is A",
            "analysisIt is A",
            "<|channel|>analysis<|message|>A",
            "<think><reasoning>x</reasoning>A",
        ] {
            assert_eq!(without_reasoning(cut_off), "", "{cut_off}");
        }
        for plain in ["analysis shows B", "finally, B", r#"{"quote": "a </think> tag"}"#] {
            assert_eq!(without_reasoning(plain), plain);
        }
    }
}

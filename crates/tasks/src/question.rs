//! What a benchmark hands to a context mode. Modes read no label from it.

use evalsweep_core::{Digest, Hasher, History, Speaker};

/// Options are lettered from A to Z.
pub const MAX_OPTIONS: usize = 26;

/// An item as it is asked under one seed.
#[derive(Debug, Default)]
pub struct Question {
    /// Opens the prompt. It is the same for every item, so that prompts share their start.
    pub introduction: String,
    /// In the order in which it is shown.
    pub history: History,
    pub history_is_shuffled: bool,
    /// Whether the whole history is sent as the turns of a chat.
    pub history_is_chat: bool,
    /// Where the question is a chat, the turns before `text`. Every mode sends them.
    pub lead: Vec<(Speaker, String)>,
    /// The dataset's own summary of the history.
    pub profile: Option<String>,
    /// What a summary of the history should tell.
    pub summary_topic: String,
    /// The immediate conversation or the problem. The history is searched for this.
    pub text: String,
    /// Stands between the text and the options.
    pub request: String,
    pub options: Vec<String>,
    /// Closes the prompt: the form that the answer must take.
    pub instruction: String,
}

impl Question {
    /// The text and the request.
    pub fn asked(&self) -> String {
        self.lead_in() + &paragraphs([self.text.as_str(), &self.request])
    }

    /// The earlier turns as text, for a reader that takes no chat.
    pub fn lead_in(&self) -> String {
        self.lead.iter().flat_map(|(speaker, text)| [speaker.name(), ": ", text, "\n\n"]).collect()
    }

    /// A line for each option. An option's further lines are indented, so none looks like another.
    pub fn option_lines(&self) -> String {
        let line = |(index, option): (usize, &String)| {
            format!("{}. {}", letter(index), option.trim().replace('\n', "\n    "))
        };
        self.options.iter().enumerate().map(line).collect::<Vec<_>>().join("\n")
    }

    /// The request, the options and the instruction.
    pub fn after_text(&self) -> String {
        paragraphs([self.request.as_str(), &self.option_lines(), &self.instruction])
    }

    /// All that follows the history in a prompt.
    pub fn in_full(&self) -> String {
        paragraphs([self.text.as_str(), &self.after_text()])
    }
}

pub const LETTER_ONLY: &str = "Answer with the letter of one option and nothing else.";

pub fn letter(index: usize) -> char {
    ('A'..='Z').nth(index).unwrap_or('?')
}

/// The index of a lone letter of either case.
pub fn letter_index(text: &str) -> Option<usize> {
    match text.trim().as_bytes() {
        [letter] if letter.is_ascii_alphabetic() => {
            Some((letter.to_ascii_uppercase() - b'A').into())
        }
        _ => None,
    }
}

/// Puts blank lines between the texts that are not empty.
pub fn paragraphs<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    let texts = texts.into_iter().map(str::trim_end).filter(|text| !text.is_empty());
    texts.collect::<Vec<_>>().join("\n\n")
}

/// The numbers below `count` in an order that only the seed and the content decide.
pub fn shuffled(count: usize, seed: u64, content: Digest) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by_cached_key(|index| {
        Hasher::new("order").number(seed).digest(content).number(*index as u64).finish()
    });
    order
}

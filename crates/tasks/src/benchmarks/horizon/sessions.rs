//! Cuts a HorizonBench conversation into sessions, changing none of its text.

use std::{collections::BTreeMap, iter, sync::Arc};

use evalsweep_core::{Block, BlockKind, Entry, History};
use memchr::memchr_iter;

const TITLE: &str = "Conversation History:";
const SPEAKERS: [&str; 2] = ["User: ", "Assistant: "];

/// The finished sessions, and the text of the last one, which belongs to the question.
pub fn split(conversation: &str) -> (History, &str) {
    let (history, last, _) = cut(conversation);
    (history, last)
}

/// Every session, the last one included.
pub fn all(conversation: &str) -> History {
    let (mut history, last, entries) = cut(conversation);
    history.extend((!last.is_empty()).then(|| block(last, &entries)));
    history
}

fn cut(conversation: &str) -> (History, &str, Vec<Entry>) {
    let text = conversation.strip_prefix(TITLE).unwrap_or(conversation).trim_start();
    let (mut history, mut start, mut entries) = (History::new(), 0, Vec::new());
    for line in iter::once(0).chain(memchr_iter(b'\n', text.as_bytes()).map(|end| end + 1)) {
        let rest = text.get(line..).unwrap_or_default();
        if let Some(label) = SPEAKERS.iter().find(|label| rest.starts_with(**label)) {
            let offset = (line - start) as u32;
            entries.push(Entry { start: offset, body: offset + label.len() as u32 });
        } else if line > start && opens_session(rest) {
            history.push(block(text.get(start..line).unwrap_or_default(), &entries));
            entries.clear();
            start = line;
        }
    }
    (history, text.get(start..).unwrap_or_default(), entries)
}

/// A turn may have a line that starts with `Date:` too, as in an invitation. A session's has a
/// full timestamp and nothing more, and a scenario or a turn comes next.
pub fn opens_session(text: &str) -> bool {
    const SHAPE: &[u8] = b"0000-00-00T00:00";
    let Some((stamp, next)) = text.strip_prefix("Date: ").and_then(|rest| rest.split_once('\n'))
    else {
        return false;
    };
    let Some((minute, rest)) = stamp.trim_end().as_bytes().split_at_checked(SHAPE.len()) else {
        return false;
    };
    let fits = |(byte, shape): (&u8, &u8)| match shape {
        b'0' => byte.is_ascii_digit(),
        b'T' => b"T ".contains(byte),
        _ => byte == shape,
    };
    minute.iter().zip(SHAPE).all(fits)
        && rest.iter().all(|byte| byte.is_ascii_digit() || b":.+-Z".contains(byte))
        && SPEAKERS.iter().chain(&["Scenario:"]).any(|label| next.starts_with(label))
}

fn block(text: &str, entries: &[Entry]) -> Arc<Block> {
    let heading = entries.first().and_then(|first| text.get(..first.start as usize));
    let mut fields = BTreeMap::new();
    if let Some((date, rest)) = heading.unwrap_or(text).split_once('\n') {
        for (name, value) in
            [("date", date.strip_prefix("Date:")), ("scenario", rest.strip_prefix("Scenario:"))]
        {
            fields.extend(value.map(|value| (name.to_owned(), value.trim().to_owned())));
        }
    }
    Arc::new(Block { kind: BlockKind::Session, text: text.into(), fields, entries: entries.into() })
}

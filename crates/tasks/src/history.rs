//! Builds blocks, and takes parts of a history.

use std::{collections::BTreeMap, sync::Arc};

use evalsweep_core::{Block, BlockKind, Entry, Extent, History, Message, Speaker, tokens};

/// A session of `Author: text` lines.
pub fn session<'a>(messages: impl IntoIterator<Item = (&'a str, &'a str)>) -> Block {
    let (mut text, mut entries) = (String::new(), Vec::new());
    for (author, message) in messages {
        let start = text.len() as u32;
        text.extend([author, ": "]);
        entries.push(Entry { start, body: text.len() as u32 });
        text.extend([message, "\n"]);
    }
    Block { kind: BlockKind::Session, text: text.into(), fields: BTreeMap::new(), entries }
}

/// A session's messages to the letter. `None` for one whose author is no role of a chat.
pub fn turns(block: &Block) -> impl Iterator<Item = Option<Message>> {
    (0..block.entries.len()).map(|index| {
        let (author, text) = entry_text(block, index).strip_suffix('\n')?.split_once(": ")?;
        Some(Message::new(Speaker::named(author)?, text))
    })
}

/// The number of messages or documents.
pub fn length(history: &History) -> usize {
    history.iter().map(|block| block.entries.len()).sum()
}

pub fn bytes(history: &History) -> u64 {
    history.iter().map(|block| block.text.len() as u64).sum()
}

/// An entry's text, with its label and line break.
pub fn entry_text(block: &Block, index: usize) -> &str {
    let offset =
        |index| block.entries.get(index).map_or(block.text.len(), |e: &Entry| e.start as usize);
    block.text.get(offset(index)..offset(index + 1)).unwrap_or_default()
}

pub fn heading(block: &Block) -> &str {
    let end = block.entries.first().map_or(block.text.len(), |first| first.start as usize);
    block.text.get(..end).unwrap_or_default()
}

/// The block with only some entries, under its own heading. `kept` is in rising order.
pub fn excerpt(block: &Arc<Block>, kept: impl ExactSizeIterator<Item = usize>) -> Arc<Block> {
    if kept.len() == block.entries.len() {
        return block.clone();
    }
    let (mut text, mut entries) = (heading(block).to_owned(), Vec::new());
    for (index, entry) in kept.filter_map(|index| Some((index, block.entries.get(index)?))) {
        let start = text.len() as u32;
        entries.push(Entry { start, body: start + entry.body.saturating_sub(entry.start) });
        text.push_str(entry_text(block, index));
    }
    Arc::new(Block { kind: block.kind, text: text.into(), fields: block.fields.clone(), entries })
}

/// The end of a history, in whole messages or documents; without an extent, all of it. If whole ones
/// would leave most of the tokens unused, the end of the one before them is kept too.
pub fn last(history: &History, extent: Option<Extent>) -> History {
    let (allowed, by_bytes) = match extent {
        None => return history.clone(),
        Some(Extent::Entries(count)) => (count as usize, false),
        Some(Extent::Tokens(count)) => (tokens::usual_bytes(count.into()) as usize, true),
    };
    let (mut kept, mut room) = (Vec::new(), allowed);
    for block in by_date(history).into_iter().rev() {
        let size = |text: &str, as_entries| if by_bytes { text.len() } else { as_entries };
        let Some(left) = room.checked_sub(size(heading(block), 0)).filter(|_| room > 0) else {
            break;
        };
        let (entries, mut first) = (block.entries.len(), block.entries.len());
        room = left;
        while first > 0
            && let Some(left) = room.checked_sub(size(entry_text(block, first - 1), 1))
        {
            (room, first) = (left, first - 1);
        }
        if by_bytes && first > 0 && room > allowed / 2 {
            kept.push(cut_short(&excerpt(block, first - 1..entries), room));
        } else if first < entries || entries == 0 {
            kept.push(excerpt(block, first..entries));
        }
        if first > 0 {
            break;
        }
    }
    kept.reverse();
    kept
}

/// Sessions may be stored in any order. They are sorted if each has a date that starts with its year.
fn by_date(history: &History) -> Vec<&Arc<Block>> {
    let date = |block: &Block| {
        let date = block.fields.get("date").filter(|_| block.kind == BlockKind::Session)?;
        let numbers =
            date.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse::<u32>().ok());
        let has_half_days = date.to_lowercase().trim_end().ends_with('m');
        let numbers = Vec::from_iter(numbers.take(if has_half_days { 3 } else { 6 }));
        Some(numbers).filter(|it| matches!(it[..], [1000..=9999, 1..=12, 1..=31, ..]))
    };
    let mut blocks = Vec::from_iter(history);
    if history.iter().all(|block| date(block).is_some()) {
        blocks.sort_by_cached_key(|block| date(block));
    }
    blocks
}

/// The block with only about so many bytes from the end of its first entry, which keeps its label.
fn cut_short(block: &Block, bytes: usize) -> Arc<Block> {
    const GAP: &str = "…";
    let (body, end) =
        (block.entries[0].body as usize, heading(block).len() + entry_text(block, 0).len());
    let from = block.text.ceil_char_boundary(end.saturating_sub(bytes).max(body));
    let text = [block.text.get(..body), Some(GAP), block.text.get(from..)]
        .map(Option::unwrap_or_default)
        .concat();
    let moved = |offset: u32| (offset as usize + GAP.len() + body - from) as u32;
    let later = block
        .entries
        .iter()
        .skip(1)
        .map(|it| Entry { start: moved(it.start), body: moved(it.body) });
    let entries = [block.entries[0]].into_iter().chain(later).collect();
    Arc::new(Block { text: text.into(), entries, kind: block.kind, fields: block.fields.clone() })
}

/// A document of one entry. `heading` is empty or ends in a line break.
pub fn document(fields: &[(&str, &str)], heading: &str, content: &str) -> Block {
    let start = heading.len() as u32;
    Block {
        kind: BlockKind::Document,
        text: format!("{heading}{content}\n").into(),
        fields: fields.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        entries: vec![Entry { start, body: start }],
    }
}

/// Cuts text into pieces of at most `limit` bytes, after a line or else a word where it can.
pub fn split(mut text: &str, limit: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = text.floor_char_boundary(limit.max(char::MAX.len_utf8()));
        let start = text.get(..most).filter(|start| !start.is_empty())?;
        let after = |mark| start.rfind(mark).filter(|at| *at > most / 2).map(|at| at + 1);
        let end = after('\n').or_else(|| after(' ')).filter(|_| most < text.len());
        let piece;
        (piece, text) = text.split_at_checked(end.unwrap_or(most))?;
        Some(piece)
    })
}

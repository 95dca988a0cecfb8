//! A request's messages, as one string each or cut into blocks that a cache can mark.

use std::ops::Range;

use evalsweep_core::{Message, Part, Speaker};

use super::{WireCall, json::Body};

/// The most cache marks that a provider takes in one request.
const MAX_MARKS: usize = 4;

/// How a format writes the blocks of a message's content.
pub(super) struct BlockStyle {
    /// All that comes before a block's text.
    pub opening: &'static str,
    /// What follows the text of a marked block, before the last brace.
    pub mark: &'static str,
    /// A message's content can never be a plain string.
    pub always: bool,
}

pub(super) const OPENAI_MARK: &str = r#","prompt_cache_breakpoint":{"mode":"explicit"}"#;

impl WireCall<'_> {
    pub(crate) fn body(&self) -> Body {
        let parts = self.request.messages().iter().flat_map(Message::pieces);
        Body::with_room_for(parts.map(|text| text.len() + 32).sum())
    }

    /// The model's system prompt and then the request's, as one: many chat templates allow no more.
    pub(super) fn system(&self) -> Option<String> {
        let of_request = self.request.messages().iter().filter(|m| m.speaker == Speaker::System);
        let schema = match self.request.schema() {
            Some(it) if self.schema().is_none() => {
                Some(format!("Reply with JSON alone, by this JSON schema: {}", it.schema))
            }
            _ => None,
        };
        let texts = self
            .model
            .settings
            .system
            .clone()
            .into_iter()
            .chain(of_request.map(Message::text))
            .chain(schema);
        let texts = Vec::from_iter(texts);
        texts.iter().any(|text| !text.is_empty()).then(|| texts.join("\n\n"))
    }

    pub(super) fn turns(&self) -> impl Iterator<Item = &Message> {
        self.request.messages().iter().filter(|message| message.speaker != Speaker::System)
    }

    /// Writes `[{role, content}, …]`. With no style, each content is one string.
    pub(super) fn write_messages(
        &self,
        body: &mut Body,
        system: Option<String>,
        style: Option<&BlockStyle>,
    ) {
        let mut marks_left = MAX_MARKS;
        let system = system.map(|text| Message::new(Speaker::System, text));
        body.list(system.iter().chain(self.turns()), |body, message| {
            body.raw(r#"{"role":"#).string([message.speaker.name()]).raw(r#","content":"#);
            // The Responses API takes blocks of input only from the user.
            let takes_blocks = |style: &BlockStyle| {
                message.speaker == Speaker::User || !style.opening.contains("input_text")
            };
            match style
                .filter(|style| style.always || (holds_history(message) && takes_blocks(style)))
            {
                Some(style) => {
                    write_blocks(body, &message.parts, self.marks, &mut marks_left, style)
                }
                None => _ = body.string(message.pieces()),
            }
            body.raw("}");
        });
    }
}

fn holds_history(message: &Message) -> bool {
    message.parts.iter().any(|part| part.blocks.is_some())
}

fn write_blocks(
    body: &mut Body,
    parts: &[Part],
    marks: &[u32],
    marks_left: &mut usize,
    style: &BlockStyle,
) {
    body.list(blocks(parts, marks), |body, block| {
        body.raw(style.opening);
        body.string(parts[block.parts].iter().map(|part| &*part.text));
        if block.marked && *marks_left > 0 {
            *marks_left -= 1;
            body.raw(style.mark);
        }
        body.raw("}");
    });
}

struct Block {
    parts: Range<usize>,
    marked: bool,
}

/// Cuts after every part of the history, marked or not: a cache hits only where two requests are
/// cut alike. Providers refuse a blank block, so blank parts join a neighbour.
fn blocks(parts: &[Part], marks: &[u32]) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    let (mut start, mut has_text) = (0, false);
    for (index, part) in parts.iter().enumerate() {
        has_text |= !part.text.trim_start().is_empty();
        let Some(count) = part.blocks else { continue };
        if has_text {
            blocks.push(Block { parts: start..index + 1, marked: false });
            (start, has_text) = (index + 1, false);
        }
        if let Some(last) = blocks.last_mut() {
            last.marked |= marks.contains(&count);
        }
    }
    match blocks.last_mut() {
        Some(last) if !has_text => last.parts.end = parts.len(),
        _ => blocks.push(Block { parts: start..parts.len(), marked: false }),
    }
    blocks
}

//! Writes a request's JSON in one pass, straight from the prompt's parts.
//!
//! Copying and escaping the prompt is most of what a long call costs the runner, so only the few
//! small fields go through `serde_json`.

use serde::Serialize;
use serde_json::{Map, Value};

/// A JSON object whose large members are written by hand, and whose small ones are merged last.
pub struct Body {
    out: Vec<u8>,
    fields: Map<String, Value>,
}

impl Body {
    pub fn with_room_for(text_bytes: usize) -> Self {
        let mut out = Vec::with_capacity(text_bytes + text_bytes / 16 + 1024);
        out.push(b'{');
        Self { out, fields: Map::new() }
    }

    /// Starts a member whose value the caller writes.
    pub fn member(&mut self, name: &str) -> &mut Self {
        if self.out.len() > 1 {
            self.raw(",");
        }
        self.string([name]).raw(":")
    }

    pub fn raw(&mut self, json: &str) -> &mut Self {
        self.out.extend_from_slice(json.as_bytes());
        self
    }

    /// One string, made of the pieces put together.
    pub fn string<'a>(&mut self, pieces: impl IntoIterator<Item = &'a str>) -> &mut Self {
        self.raw("\"");
        for piece in pieces {
            escape(&mut self.out, piece.as_bytes());
        }
        self.raw("\"")
    }

    pub fn value(&mut self, value: &impl Serialize) -> &mut Self {
        // Only maps with keys that are not text fail, and none is written.
        let _ = serde_json::to_writer(&mut self.out, value);
        self
    }

    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) -> &mut Self {
        self.raw("[");
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.raw(",");
            }
            write(self, item);
        }
        self.raw("]")
    }

    /// Sets a small field, unless the value is `None`. Dots in `path` nest objects.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) -> &mut Self {
        let value = value.into();
        if !value.is_null() {
            let (name, inner) = path.split_once('.').map_or((path, None), |(a, b)| (a, Some(b)));
            let nest = |value, key: &str| Value::Object(Map::from_iter([(key.to_owned(), value)]));
            let value = inner.into_iter().flat_map(|inner| inner.rsplit('.')).fold(value, nest);
            merge(&mut self.fields, name, value);
        }
        self
    }

    /// Merges the user's own fields in: objects key by key, and null removes.
    pub fn merge(&mut self, extra: &Map<String, Value>) -> &mut Self {
        // Each format decides on streaming itself.
        for (name, value) in extra.iter().filter(|(name, _)| *name != "stream") {
            merge(&mut self.fields, name, value.clone());
        }
        self
    }

    pub fn finish(mut self) -> Vec<u8> {
        for (name, value) in std::mem::take(&mut self.fields) {
            self.member(&name).value(&value);
        }
        self.raw("}");
        self.out
    }
}

pub(super) fn merge(fields: &mut Map<String, Value>, name: &str, value: Value) {
    match (fields.get_mut(name), value) {
        (Some(Value::Object(old)), Value::Object(new)) => {
            new.into_iter().for_each(|(name, value)| merge(old, &name, value));
        }
        (_, Value::Null) => drop(fields.remove(name)),
        (_, value) => drop(fields.insert(name.to_owned(), value)),
    }
}

fn is_special(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

fn escape(out: &mut Vec<u8>, mut text: &[u8]) {
    loop {
        let (plain, rest) = text.split_at(plain_length(text));
        out.extend_from_slice(plain);
        let Some((&byte, rest)) = rest.split_first() else { return };
        match byte {
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            _ => out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
        }
        text = rest;
    }
}

/// How many bytes at the start need no escape.
fn plain_length(text: &[u8]) -> usize {
    const LANES: usize = 16;
    // A fold with no early exit compiles to a few SIMD instructions a chunk.
    let is_plain = |chunk: &&[u8; LANES]| !chunk.iter().fold(false, |any, b| any | is_special(*b));
    let skipped = text.as_chunks::<LANES>().0.iter().take_while(is_plain).count() * LANES;
    skipped + text[skipped..].iter().take_while(|byte| !is_special(**byte)).count()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_reads_back_unchanged(pieces in prop::collection::vec(
            "([a-z ]{0,40}[\\x00-\\x1f\"\\\\é😀\u{2028}]?){0,6}", 0..4,
        )) {
            let mut body = Body::with_room_for(0);
            body.member("text").string(pieces.iter().map(String::as_str));
            let read: Value = serde_json::from_slice(&body.finish()).unwrap();
            prop_assert_eq!(&read["text"], &pieces.concat());
        }
    }
}

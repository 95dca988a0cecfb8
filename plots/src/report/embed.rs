//! JSON that can stand inside a `<script>` element, and keeping it to a size.

use serde::Serialize;
use serde_json::value::RawValue;

/// Encoded JSON without a `<`, so no text in it can end its element. Its length is final.
pub type Json = Box<RawValue>;

pub fn json(value: &impl Serialize) -> serde_json::Result<Json> {
    let json = serde_json::value::to_raw_value(value)?;
    if !json.get().contains('<') {
        return Ok(json);
    }
    RawValue::from_string(json.get().replace('<', r"\u003c"))
}

/// The bytes that `json` takes in a list.
pub fn size(json: &Json) -> usize {
    json.get().len() + 1
}

/// What did not fit in the page, as sentences for its reader.
#[derive(Default, Serialize)]
pub struct Omissions(Vec<String>);

impl Omissions {
    /// Encodes those of `values` that fit in `room` bytes, and notes where the others are found.
    pub fn fit<T: Serialize>(
        &mut self,
        values: impl IntoIterator<Item = T>,
        mut room: usize,
        what: &str,
        found_in: &str,
    ) -> serde_json::Result<Vec<Json>> {
        let (mut kept, mut all) = (Vec::new(), 0);
        for value in values {
            all += 1;
            let value = json(&value)?;
            if let Some(left) = room.checked_sub(size(&value)) {
                room = left;
                kept.push(value);
            }
        }
        if kept.len() < all {
            self.note(format!("{} of {all} {what}: see {found_in}.", all - kept.len()));
        }
        Ok(kept)
    }

    pub fn note(&mut self, sentence: String) {
        self.0.push(sentence);
    }
}

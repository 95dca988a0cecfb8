//! The hashes that key calls, results and chunks. They are part of the stored format.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// The first 128 bits of a BLAKE3 hash.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest(pub [u8; 16]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self::shorten(blake3::hash(bytes))
    }

    fn shorten(hash: blake3::Hash) -> Self {
        let mut digest = Self::default();
        digest.0.copy_from_slice(&hash.as_bytes()[..16]);
        digest
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        let number = u128::from_str_radix(text, 16).ok()?;
        (text.len() == 32).then(|| Self(number.to_be_bytes()))
    }

    /// A number to seed a choice with, or to sort by.
    pub fn number(self) -> u64 {
        u128::from_le_bytes(self.0) as u64
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            Self::from_hex(&String::deserialize(deserializer)?)
                .ok_or_else(|| D::Error::custom("expected 32 hexadecimal digits"))
        } else {
            <[u8; 16]>::deserialize(deserializer).map(Self)
        }
    }
}

/// Hashes a sequence of fields, each framed by its length so that no two sequences collide.
#[derive(Clone)]
pub struct Hasher {
    inner: blake3::Hasher,
    pending: Vec<u8>,
}

/// BLAKE3 uses its wide SIMD path only on large aligned inputs, so small ones are gathered.
const GATHER_BYTES: usize = 64 * 1024;

impl Hasher {
    /// `purpose` keeps hashes of different things apart.
    pub fn new(purpose: &str) -> Self {
        let mut hasher = Self { inner: blake3::Hasher::new(), pending: Vec::with_capacity(128) };
        hasher.text(purpose);
        hasher
    }

    fn feed(&mut self, mut bytes: &[u8]) -> &mut Self {
        while let Some((head, rest)) = bytes.split_at_checked(GATHER_BYTES - self.pending.len()) {
            self.pending.extend_from_slice(head);
            self.inner.update(&self.pending);
            self.pending.clear();
            bytes = rest;
        }
        self.pending.extend_from_slice(bytes);
        self
    }

    pub fn number(&mut self, number: u64) -> &mut Self {
        self.feed(&number.to_le_bytes())
    }

    pub fn digest(&mut self, digest: Digest) -> &mut Self {
        self.feed(&digest.0)
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.joined([text].into_iter())
    }

    /// Hashes as [`Self::text`] of the pieces put together, however they are cut.
    pub fn joined<'a>(&mut self, pieces: impl Iterator<Item = &'a str> + Clone) -> &mut Self {
        self.number(pieces.clone().map(str::len).sum::<usize>() as u64);
        for piece in pieces {
            self.feed(piece.as_bytes());
        }
        self
    }

    /// Hashes a value as JSON with sorted keys, whatever the order of its fields.
    pub fn json(&mut self, value: &impl Serialize) -> &mut Self {
        let mut value = serde_json::json!(value);
        value.sort_all_objects();
        self.text(&value.to_string())
    }

    pub fn finish(&mut self) -> Digest {
        self.inner.update(&self.pending);
        self.pending.clear();
        Digest::shorten(self.inner.finalize())
    }
}

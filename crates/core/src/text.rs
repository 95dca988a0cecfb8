//! Text as people really save it. Every reader of users' files decodes through here.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
pub use regex::Regex;

/// The most that a grid, task file or template may hold.
const MAX_SETTINGS_BYTES: u64 = 4 << 20;

/// `1 call`, or `2 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Drops a byte order mark and turns UTF-16 into UTF-8. Other bytes pass unchanged.
pub fn decoded<R: Read>(reader: R) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader)
}

/// Reads a small file of settings, with line ends made `\n`.
pub fn read_settings(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    decoded(File::open(path)?).take(MAX_SETTINGS_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_SETTINGS_BYTES {
        return Err(invalid(format!("it is larger than {} MB", MAX_SETTINGS_BYTES >> 20)));
    }
    from_bytes(bytes)
}

/// What [`decoded`] gave, with line ends made `\n`.
pub fn from_bytes(bytes: Vec<u8>) -> io::Result<String> {
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|byte| **byte == b'\n').count();
        invalid(format!("line {line} is not UTF-8; save the file as UTF-8"))
    })?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}

/// In lower case, and empty if there is none.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Without a final `.gz`.
pub fn unzipped(path: &Path) -> PathBuf {
    if extension(path) == "gz" { path.with_extension("") } else { path.to_owned() }
}

/// A clause such as "; did you mean `seeds`?", or the list of choices if none is close.
pub fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let wrong = wrong.to_lowercase();
    let likeness = |name: &&str| strsim::jaro_winkler(&wrong, &name.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(name) if likeness(name) > 0.8 => format!("; did you mean `{name}`?"),
        Some(_) => format!("; choose from {}", known.join(", ")),
        None => String::new(),
    }
}

/// Keeps both ends of a text of over `limit` bytes: an answer is usually at one of them.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let (start, rest) = text.split_at(text.floor_char_boundary(limit / 2));
    let (middle, end) = rest.split_at(rest.ceil_char_boundary(rest.len() - limit / 2));
    Cow::Owned(format!("{start}\n[… {} characters left out …]\n{end}", middle.chars().count()))
}

/// Declares a regular expression, given in pieces, that is compiled when it is first used.
#[macro_export]
macro_rules! pattern {
    ($name:ident, $($piece:expr),+) => {
        static $name: std::sync::LazyLock<$crate::text::Regex> = std::sync::LazyLock::new(|| {
            $crate::text::Regex::new(concat!($($piece),+)).expect("a fixed pattern, which tests compile")
        });
    };
}

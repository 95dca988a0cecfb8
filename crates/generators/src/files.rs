//! Reading the user's text files.

use std::{fs::File, io::Read, path::Path};

use evalsweep_core::text;

use crate::{Error, Result};

const MAX_INPUT_BYTES: u64 = 2 << 30;

/// A whole file in any of the usual encodings, with its line ends made `\n`.
pub fn read_text(path: &Path) -> Result<String> {
    let unreadable = |cause| Error::input(path, format!("cannot read it: {cause}"));
    let file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > MAX_INPUT_BYTES {
        return Err(Error::input(
            path,
            format!("it is over {} GB; split it", MAX_INPUT_BYTES >> 30),
        ));
    }
    let mut bytes = Vec::new();
    text::decoded(file).take(MAX_INPUT_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    text::from_bytes(bytes).map_err(|cause| Error::input(path, cause))
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    text::extension(path) == extension
}

//! libFuzzer on the parser that `PARSER` names. `scripts/fuzz.sh` builds and runs it.
#![no_main]

use std::sync::LazyLock;

use evalsweep_fuzz::{PARSERS, Parser};

static PARSER: LazyLock<Parser> = LazyLock::new(|| {
    let wanted = std::env::var("PARSER").expect("PARSER to be set");
    PARSERS.iter().find(|(name, _)| *name == wanted).expect("a parser of that name").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    PARSER(bytes);
});

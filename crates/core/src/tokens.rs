//! Token counts where no tokenizer has spoken. Both rates decide prompts, so they are a stored format.

/// What English usually has.
const USUAL_BYTES: u64 = 4;
/// Few enough for most text.
const DENSE_BYTES: u64 = 3;

pub fn in_bytes(bytes: u64) -> u64 {
    bytes.div_ceil(USUAL_BYTES)
}

pub fn usual_bytes(tokens: u64) -> u64 {
    tokens.saturating_mul(USUAL_BYTES)
}

/// How much text can be trusted to fit so many tokens.
pub fn safe_bytes(tokens: u64) -> u64 {
    tokens.saturating_mul(DENSE_BYTES)
}

//! Keeps a server's window from deciding a score: by a cap that does not fit, or by a cut.

use evalsweep_core::{Failure, FailureKind, Finish, Message, Reply, tokens};

use crate::{Attempt, wire::WireCall};

/// Servers keep a few tokens of the window for themselves.
const RESERVED_TOKENS: u64 = 16;

/// The cap to send. Servers refuse one above their window.
pub(super) fn fitted_cap(attempt: Attempt<'_>, window: Option<u32>) -> u32 {
    let cap = attempt.request.max_tokens().unwrap_or(attempt.model.max_tokens());
    match (attempt.request.as_chat().and_then(|chat| chat.prompt_tokens), window) {
        (Some(used), Some(window)) => cap.min(window.saturating_sub(used).max(1)),
        (None, Some(window)) if attempt.model.settings.max_tokens.is_none() => cap.min(window / 2),
        _ => cap,
    }
}

/// `call.window` is the server's.
pub(super) fn check(reply: Reply, call: &WireCall<'_>) -> Result<Reply, Failure> {
    let (read, written) = (reply.usage.input, reply.usage.output);
    let too_long = |message| Err(Failure::new(FailureKind::TooLong, message));
    let fills = |tokens: u64| {
        call.window.filter(|window| tokens.saturating_add(RESERVED_TOKENS) >= u64::from(*window))
    };
    let wanted = call.request.max_tokens().unwrap_or(call.model.max_tokens());
    if call.request.is_embedding() {
        return Ok(reply);
    }
    let is_far_longer = tokens::in_bytes(call.request.bytes()) > read.saturating_add(read / 4);
    if is_far_longer && (fills(read).is_some() || has_far_more_words(call, read)) {
        return too_long(format!(
            "the server cut the prompt to {read} tokens; give it a larger window"
        ));
    }
    match fills(read.saturating_add(written)) {
        Some(window) if reply.finish == Finish::Truncated && written < wanted.into() => {
            let message = format!(
                "the prompt and the reply filled the window of {window} tokens, {written} of them the \
                 reply's; with a larger window it is asked again"
            );
            Err(Failure::new(FailureKind::WindowFilled, message))
        }
        _ => Ok(reply),
    }
}

fn has_far_more_words(call: &WireCall<'_>, tokens_read: u64) -> bool {
    let pieces = call.request.messages().iter().flat_map(Message::pieces);
    let words = pieces.map(|text| text.split_ascii_whitespace().count() as u64).sum::<u64>();
    words > 2048 && (256..words * 3 / 4).contains(&tokens_read)
}

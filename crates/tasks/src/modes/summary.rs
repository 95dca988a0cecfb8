//! `summary` and `summary:N`: the dataset's own profile, or what the summarizer writes.
//!
//! A history that is too long for the summarizer is cut into parts, counted from its start, so
//! that items which share a start share those parts' calls. The parts' summaries are then merged.

use std::{collections::VecDeque, sync::Arc};

use async_trait::async_trait;
use evalsweep_core::{
    Extent, Failure, Finish, Grid, HistoryUse, Message, Model, Part, Reply, Role, Speaker, tokens,
};

use super::{Census, Mode, Needs};
use crate::{
    answers::without_reasoning, asker::Asker, history, prompt::Context, question::Question,
};

const SMALLEST_PART_BYTES: usize = 1024;
/// Summaries that still do not fit after so many merges are not getting shorter.
const MAX_ROUNDS: usize = 6;

const OF_HISTORY: &str = "Below is a record. You will be asked to summarise it.\n\n";
const OF_SUMMARIES: &str = "Below are summaries of the consecutive parts of one record, earliest \
    first. You will be asked to merge them.\n\n";

type Pieces = Vec<Arc<str>>;

pub struct Summary;

#[async_trait]
impl Mode for Summary {
    fn needs(&self, extent: Option<Extent>, census: &Census, grid: &Grid) -> Result<Needs, String> {
        let (given, to_write) = match extent {
            Some(_) => (0, census.with_history),
            None => (census.with_profile, census.with_history_only),
        };
        if given + to_write == 0 {
            return Needs::history(census, None);
        }
        if to_write > 0 && !grid.helpers.contains_key(&Role::Summarizer) {
            return Err(format!(
                "{to_write} of {} items have no summary or profile for it; \
                 set `summarizer = \"endpoint/model\"` to have them written",
                census.items
            ));
        }
        let helper = (to_write > 0).then_some(Role::Summarizer);
        Ok(Needs { helper, history: HistoryUse::Unshared, served: given + to_write })
    }

    async fn context(
        &self,
        question: &Question,
        asker: &mut Asker<'_>,
    ) -> Result<Context, Failure> {
        let extent = asker.unit.mode.extent;
        let blocks = history::last(&question.history, extent);
        let summary = match (&question.profile, extent) {
            (Some(profile), None) => profile.clone(),
            _ if blocks.is_empty() => {
                asker.tags.insert("summary".into(), "missing".into());
                return Ok(Context::default());
            }
            _ => {
                let pieces = blocks.iter().map(|block| block.text.clone()).collect();
                summarise(pieces, &question.summary_topic, asker).await?
            }
        };
        let block = history::document(&[("type", "summary")], "", summary.trim());
        Ok(Context {
            heading: "Summary of the history:",
            blocks: vec![Arc::new(block)],
            is_stored_history: false,
        })
    }
}

async fn summarise(
    mut pieces: Pieces,
    topic: &str,
    asker: &mut Asker<'_>,
) -> Result<String, Failure> {
    let limit = asker.unit.model_for(&Role::Summarizer).and_then(part_bytes).unwrap_or(usize::MAX);
    for round in 0..MAX_ROUNDS {
        let opening = if round == 0 { OF_HISTORY } else { OF_SUMMARIES };
        let mut parts = VecDeque::from(cut(&pieces, limit));
        let mut summaries = Vec::new();
        while let Some(part) = parts.pop_front() {
            let size: usize = part.iter().map(|piece| piece.len()).sum();
            match ask(opening, &part, topic, asker).await {
                Ok(summary) => summaries.push(summary),
                // A power of two, so that histories of different lengths are cut in the same places.
                Err(failure) if failure.is_too_long() && size > SMALLEST_PART_BYTES => {
                    let halves = cut(&part, size.next_power_of_two() / 2);
                    parts = halves.into_iter().chain(parts).collect();
                }
                Err(error) => return Err(Failure::other(error.to_string())),
            }
        }
        if let [summary] = summaries.as_slice() {
            return Ok(summary.clone());
        }
        pieces = summaries.into_iter().map(|summary| (summary + "\n\n").into()).collect();
    }
    Err(Failure::other(
        "summarizer: its summaries are too long for it to merge; lower its `max_tokens`",
    ))
}

/// The text that fits the window beside the reply, if the window is known. Where it does not after
/// all, the summarizer says so and the part is cut again.
fn part_bytes(model: &Model) -> Option<usize> {
    let window = u64::from(model.window?);
    let room = window.saturating_sub(u64::from(model.max_tokens()) + 200).max(window / 2);
    Some((tokens::safe_bytes(room) as usize).max(SMALLEST_PART_BYTES))
}

/// Fills parts of at most `limit` bytes from the start, splitting only a piece that fits in none.
fn cut(pieces: &[Arc<str>], limit: usize) -> Vec<Pieces> {
    let (mut parts, mut room) = (Vec::<Pieces>::new(), 0);
    for piece in pieces {
        let fitting = match piece.len() <= limit {
            true => vec![piece.clone()],
            false => history::split(piece, limit).map(Arc::from).collect(),
        };
        for piece in fitting {
            let size = piece.len();
            match parts.last_mut() {
                Some(part) if size <= room => part.push(piece),
                _ => {
                    parts.push(vec![piece]);
                    room = limit;
                }
            }
            room = room.saturating_sub(size);
        }
    }
    parts
}

async fn ask(
    opening: &str,
    part: &Pieces,
    topic: &str,
    asker: &mut Asker<'_>,
) -> Result<String, Failure> {
    let request = format!(
        "\nWrite one summary of the above, in at most 400 words. It should tell {topic}. Keep \
         names, dates and figures. Where something changed, say what it was and what it is now."
    );
    let record = part.iter().cloned().map(Part::from);
    let parts = [opening.into()].into_iter().chain(record).chain([request.into()]).collect();
    let is_capped =
        asker.unit.model_for(&Role::Summarizer).is_some_and(|it| it.settings.max_tokens.is_some());
    let read = |reply: &Reply| {
        let text = without_reasoning(&reply.text).trim().to_owned();
        (!text.is_empty() && (is_capped || reply.finish != Finish::Truncated))
            .then_some((text, reply.finish))
    };
    let message = Message { speaker: Speaker::User, parts };
    let (summary, finish) = asker.helper(Role::Summarizer, message, None, read).await?;
    if finish == Finish::Truncated {
        asker.tags.insert("summary".into(), "truncated".into());
    }
    Ok(summary)
}

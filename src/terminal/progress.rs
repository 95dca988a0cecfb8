//! A run's progress: a bar on a terminal, and plain lines anywhere else.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use evalsweep_client::{
    Counts,
    status::{spent, waiting_for},
};
use evalsweep_core::Role;
use evalsweep_proto::v1::{RunState, RunStatus, WaitReason};
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    alike::{fold, kind_of},
    format::{duration, money},
    logging::{BARS, is_json, note},
};

const FIRST_LINE: Duration = Duration::from_secs(2);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub struct Progress {
    bar: Option<ProgressBar>,
    started: Instant,
    next_line: Duration,
    /// Kinds of reason, and warnings, that held at the last update, and so have been printed.
    told: HashSet<String>,
}

impl Progress {
    pub fn new() -> Self {
        let bar = (!BARS.is_hidden() && !is_json()).then(|| {
            let style = ProgressStyle::with_template("{bar:24} {wide_msg}");
            BARS.add(ProgressBar::new(1).with_style(style.unwrap_or(ProgressStyle::default_bar())))
        });
        Self { bar, started: Instant::now(), next_line: FIRST_LINE, told: HashSet::new() }
    }

    pub fn update(&mut self, status: &RunStatus, warnings: &[String]) {
        let needs_the_user =
            [WaitReason::NoWorker, WaitReason::Budget, WaitReason::Refused, WaitReason::Paused];
        let hindered = status.models.iter().filter(|m| needs_the_user.contains(&m.wait_reason()));
        let reasons = hindered.map(|model| {
            // The budget is the run's, so it is named once however many models reach it in turn.
            let whose = if model.wait_reason() == WaitReason::Budget { "" } else { &model.name };
            let kind = format!("{whose} {}", kind_of(&model.reason, &model.name));
            (kind, (Some(&*model.name), model.reason.clone()))
        });
        let holding = Vec::from_iter(
            reasons.chain(warnings.iter().map(|it| (it.clone(), (None, it.clone())))),
        );
        let new = holding
            .iter()
            .filter(|(kind, _)| !self.told.contains(kind))
            .map(|(_, message)| message.clone());
        fold(new).iter().for_each(|message| tracing::warn!("{message}"));
        self.told = holding.into_iter().map(|(kind, _)| kind).collect();

        let (counts, elapsed) = (Counts::of(&status.models), self.started.elapsed());
        if let Some(bar) = &self.bar {
            bar.set_message(line(status));
            bar.set_length(counts.planned);
            bar.set_position(counts.done);
        }
        if status.state() != RunState::Running || (self.bar.is_none() && elapsed >= self.next_line)
        {
            self.next_line = elapsed + elapsed.min(LONGEST_SILENCE);
            note(line(status));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn line(status: &RunStatus) -> String {
    let Counts { planned, done, errors } = Counts::of(&status.models);
    let mut parts = vec![format!("{done}/{planned} units")];
    // A generator's unit is hundreds of calls, so units alone would seem to stand still.
    let of_models =
        status.spending.iter().filter(|it| !Role::is_program_itself(&it.role, &it.model));
    let calls: u64 = of_models.map(|spending| spending.calls).sum();
    parts.extend((calls > planned).then(|| format!("{calls} calls")));
    let skipped: u64 = status.cells.iter().map(|cell| cell.skipped).sum();
    parts.extend((skipped > 0).then(|| format!("{skipped} skipped by the rule")));
    parts.extend((errors > 0).then(|| format!("{errors} in error")));
    parts.extend(spent(&status.spending).map(|usd| match status.budget_usd {
        Some(budget) => format!("{} of {} spent", money(Some(usd)), money(Some(budget))),
        None => format!("{} spent", money(Some(usd))),
    }));
    if status.state() == RunState::Running {
        let rate = status.models.iter().fold(0.0, |sum, model| sum + model.units_per_second);
        parts.push(format!("{rate:.1}/s"));
        let left = status.models.iter().filter_map(|model| model.seconds_left).reduce(f64::max);
        parts.extend(left.map(|seconds| format!("{} left", duration(Some(seconds)))));
        let slowest = status.models.iter().max_by_key(|model| Counts::of([*model]).left());
        let reason = slowest.map(|model| model.wait_reason()).filter(|it| *it != WaitReason::Turn);
        parts.extend(reason.and_then(waiting_for).map(|what| format!("waiting for {what}")));
    }
    parts.join(", ")
}

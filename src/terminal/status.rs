//! What a coordinator says of its runs, for people.

use std::collections::BTreeMap;

use evalsweep_client::{
    Counts,
    status::{spent, spent_on, state, to_summary},
};
use evalsweep_core::CellName;
use evalsweep_proto::v1::{CellStatus, GpuNode, RunStatus, StatusResponse, WaitReason};

use super::{
    fold,
    format::{duration, money, table},
    wants_details,
};

/// Why models have units in error or not run, and what to do about them.
pub fn shortfalls(run: &RunStatus) -> Vec<String> {
    let mut lines = Vec::new();
    for model in &run.models {
        let (name, counts) = (&model.name, Counts::of([model]));
        if counts.errors > 0 {
            let (errors, last) = (counts.errors, &model.last_error);
            lines.push((
                Some(name.as_str()),
                format!(
                    "{name}: {} ended in error, the last with: {last}",
                    evalsweep_core::text::counted(errors, "unit")
                ),
            ));
        }
        // Cells of one model may have stopped for different reasons.
        let mut stopped = BTreeMap::<&str, u64>::new();
        for cell in run.cells.iter().filter(|cell| cell.model == *name && cell.remaining > 0) {
            if matches!(
                cell.wait_reason(),
                WaitReason::Budget | WaitReason::Refused | WaitReason::Look
            ) {
                *stopped.entry(&cell.reason).or_default() += cell.remaining;
            }
        }
        for (reason, units) in stopped {
            lines.push((
                Some(name.as_str()),
                format!("{name}: {units} units were not run: {reason}"),
            ));
        }
    }
    let (mut lines, counts) = (fold(lines), Counts::of(&run.models));
    if !counts.all_final() {
        let (open, planned) = (counts.left() + counts.errors, counts.planned);
        lines.push(format!(
            "{open} of {planned} units have no final result yet; running it again takes up only those"
        ));
    }
    lines
}

pub fn status_text(answer: &StatusResponse) -> String {
    let mut sections = vec![format!("Workers: {}. Runs: {}.", answer.workers, answer.runs.len())];
    sections.extend(answer.warnings.iter().map(|warning| format!("Warning: {warning}")));
    sections.extend((!answer.nodes.is_empty()).then(|| nodes_text(&answer.nodes)));
    sections.extend(answer.runs.iter().map(run_text));
    sections.join("\n\n")
}

fn nodes_text(nodes: &[GpuNode]) -> String {
    let row = |node: &GpuNode| {
        [
            format!("{:016x}", node.worker),
            node.gpus.to_string(),
            node.idle_gpus.to_string(),
            node.serving.join(" "),
            node.loading.join(" "),
        ]
    };
    let failures = nodes.iter().flat_map(|node| {
        node.failures.iter().map(|failure| format!("\nOn {:016x}, {failure}", node.worker))
    });
    table(["worker", "GPUs", "idle", "serving", "loading"], nodes.iter().map(row).collect())
        + &String::from_iter(failures)
}

fn run_text(run: &RunStatus) -> String {
    let Counts { planned, done, .. } = Counts::of(&run.models);
    let mut title = format!("{}: {}, {done}/{planned} units", run.run, state(run));
    let amounts = [
        ("spent", spent(&run.spending)),
        ("in doubt", Some(run.in_doubt_usd).filter(|usd| *usd > 0.0)),
        ("budget", run.budget_usd),
    ];
    for (what, usd) in amounts.into_iter().filter(|(_, usd)| usd.is_some()) {
        title += &format!(", {} {what}", money(usd));
    }
    let rows = run.models.iter().map(|model| {
        [
            model.name.clone(),
            format!("{}/{}", Counts::of([model]).done, model.planned),
            model.errors.to_string(),
            model.running.to_string(),
            format!("{:.1}", model.units_per_second),
            money(spent_on(run, model)),
            duration(model.seconds_left),
            model.reason.clone(),
        ]
    });
    let heading = ["model", "done", "failed", "running", "units/s", "spent", "left", "waiting"];
    let scores = match run.cells.iter().any(|cell| cell.score.is_some()) {
        true if wants_details() => format!("\n\n{}", scores_text(&run.cells)),
        true => format!("\n\nScores so far\n{}", to_summary(run).matrices().trim_end()),
        false => String::new(),
    };
    format!("{title}\n{}{scores}", table(heading, rows.collect()))
}

fn scores_text(cells: &[CellStatus]) -> String {
    let interval = |low: Option<f64>, high: Option<f64>| {
        low.zip(high)
            .map_or("-".into(), |(low, high)| format!("[{:.1}, {:.1}]", 100.0 * low, 100.0 * high))
    };
    let row = |cell: &CellStatus| {
        let (CellStatus { dataset, model, context_mode, .. }, sweep) = (cell, &cell.labels());
        Some([
            CellName { dataset, model, context_mode, sweep }.to_string(),
            format!("{:.1}%", 100.0 * cell.score?),
            interval(cell.ci_low, cell.ci_high),
            interval(cell.full_ci_low, cell.full_ci_high),
            cell.clusters.to_string(),
            format!("{}{}", cell.stopped, if cell.best == Some(true) { " (best)" } else { "" }),
        ])
    };
    table(
        ["cell", "so far", "new items", "full run", "clusters", "stopped"],
        cells.iter().filter_map(row).collect(),
    )
}

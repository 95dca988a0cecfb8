//! What a generation will cost, and what it made.

use evalsweep_generators::{Generation, Report};

use super::format::{money, table, tokens};

pub fn estimate_text(generation: &Generation) -> String {
    let estimate = generation.estimate();
    let rows = estimate.roles.iter().map(|role| {
        let (input, output) = (tokens(role.input_tokens), tokens(role.output_tokens));
        [
            role.model.clone(),
            role.calls.to_string(),
            input,
            output,
            money(role.cost_usd),
            role.role.clone(),
        ]
    });
    let calls: u64 = estimate.roles.iter().map(|role| role.calls).sum();
    let cost = match estimate.roles.iter().map(|role| role.cost_usd).sum() {
        None => "the cost is not known, since a model has no price".to_owned(),
        usd => format!("about {}", money(usd)),
    };
    format!(
        "{}\n\n{} {}: about {calls} calls; {cost}.\nThis includes calls that are stored already, \
         and leaves out reasoning and replies that are asked for again.",
        table(["model", "calls", "input tokens", "output tokens", "cost", "role"], rows.collect()),
        estimate.jobs,
        generation.job_noun(),
    )
}

pub fn report_text(report: &Report) -> String {
    let counts = report.tally().map(|(what, count)| format!("{count:>7}  {what}"));
    let mut text = counts.collect::<Vec<_>>().join("\n");
    let percent = |share: &f64| format!("{:.1}%", 100.0 * share);
    let rows = report
        .baselines
        .iter()
        .map(|(rule, score, chance)| [rule.clone(), percent(score), percent(chance)]);
    if !report.baselines.is_empty() {
        text += &format!("\n\n{}", table(["baseline", "score", "chance"], rows.collect()));
    }
    text
}

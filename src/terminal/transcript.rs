//! One unit, in full.

use evalsweep_client::{Exchange, Transcript};
use evalsweep_core::{Reply, Role};
use evalsweep_results::Row;

pub fn transcript_text(transcript: &Transcript) -> String {
    let Transcript { row, exchanges, unexplained, .. } = transcript;
    let mut sections = vec![heading(row)];
    for (number, Exchange { key, model, request, reply }) in (1..).zip(exchanges) {
        sections.push(format!("=== call {number}: {} {model}, key {key} ===", request.role));
        let system =
            transcript.model.settings.system.as_ref().filter(|_| request.role == Role::Tested);
        sections.extend(system.map(|text| section("system", text)));
        sections.extend(request.sections().iter().map(|(title, text)| section(title, text)));
        sections.push(reply.as_ref().map_or("--- no reply is stored ---".to_owned(), reply_text));
    }
    for call in unexplained {
        let origin =
            if call.reply.asked.is_empty() { "prompt unknown" } else { "made by the program" };
        sections.push(format!("=== call with key {}, {origin} ===", call.key));
        sections.push(reply_text(&call.reply));
    }
    if exchanges.is_empty() && unexplained.is_empty() {
        sections.push(section("reply", &row.reply));
    }
    for (number, step) in (1..).zip(&row.trace) {
        let title = format!("step {number}: {}", step.action);
        sections.push(section(&title, &format!("{}\n-> {}", step.input, step.observation)));
    }
    sections.join("\n\n")
}

fn section(title: &str, text: &str) -> String {
    format!("--- {title} ---\n{text}")
}

fn heading(row: &Row) -> String {
    let names =
        [("dataset", &row.dataset), ("model", &row.model), ("context_mode", &row.context_mode)];
    let names = names.into_iter().map(|(name, value)| format!("{name}: {value}"));
    let names = names.chain(row.sweep.iter().map(|(axis, label)| format!("sweep.{axis}: {label}")));
    let fields = [
        ("seed", row.seed.to_string()),
        ("row", row.row.to_string()),
        ("item_id", row.item_id.clone()),
        ("status", row.status.name().to_owned()),
        ("detail", row.detail.clone()),
        ("expected", row.expected.clone()),
        ("predicted", row.predicted.clone()),
        ("score", row.score.map(|score| score.to_string()).unwrap_or_default()),
    ];
    let known = fields.into_iter().filter(|(_, value)| !value.is_empty());
    let metrics = row.metrics.iter().map(|(name, value)| format!("metrics.{name}: {value}"));
    let lines = names.chain(known.map(|(name, value)| format!("{name}: {value}"))).chain(metrics);
    lines.collect::<Vec<_>>().join("\n")
}

fn reply_text(reply: &Reply) -> String {
    let Reply { usage, finish, latency_ms, .. } = reply;
    let title = format!(
        "reply: {} tokens in ({} cached), {} out, {latency_ms} ms, {}",
        usage.input,
        usage.cached,
        usage.output,
        format!("{finish:?}").to_lowercase()
    );
    let titled = |(heading, text): (&str, String)| {
        section(if heading == "reply" { &title } else { heading }, &text)
    };
    Vec::from_iter(reply.sections().into_iter().map(titled)).join("\n\n")
}

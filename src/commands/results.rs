//! `report`, `compare` and `show`, and how any command presents a written folder.

use std::path::Path;

use anyhow::{Context, Result};
use evalsweep_client::{Folder, UnitFilter};
use evalsweep_plots::FigureStyle;
use evalsweep_results::{
    CellFilter, CompareOptions, Summary, check_target, export, merge, originals::open_inputs,
};
use tokio::task::spawn_blocking;

use crate::{
    args::{CompareArgs, Format, ReportArgs, ShowArgs},
    exit::bad_input,
    terminal::{self, note},
};

/// Prints the table and any `shortfalls`, draws the figures, and ends by saying where they are.
pub async fn present(
    dir: &Path,
    summary: Summary,
    shortfalls: &[String],
    style: FigureStyle,
) -> Result<()> {
    let (tables, warnings) = match terminal::wants_details() {
        true => (summary.table(), Vec::from_iter(summary.warnings.iter().map(String::as_str))),
        false => (
            summary.brief(),
            summary.grouped_warnings().into_iter().map(|(text, _)| text).collect(),
        ),
    };
    terminal::print(tables.trim_end())?;
    warnings
        .into_iter()
        .chain(shortfalls.iter().map(String::as_str))
        .for_each(|warning| tracing::warn!("{warning}"));
    let folder = dir.to_owned();
    let rendered =
        spawn_blocking(move || evalsweep_plots::render(&folder, &summary, style)).await?;
    let rendered = rendered
        .with_context(|| format!("the results are in {}, but not the figures", dir.display()))?;
    if !rendered.shrunk.is_empty() {
        tracing::warn!(
            "to fit that size, text is under 6 pt in {}; choose a larger size, or fewer models or modes",
            rendered.shrunk.join(", ")
        );
    }
    if !terminal::wants_details() {
        note(format_args!(
            "`evalsweep report {} --details` prints all tables and warnings.",
            dir.display()
        ));
    }
    note(format_args!("Results: {}", dir.join(evalsweep_results::RESULTS_CSV).display()));
    note(format_args!("Report: {}", rendered.report.display()));
    for chart in &rendered.charts {
        note(format_args!("Chart: {}", chart.display()));
    }
    Ok(())
}

pub async fn report(args: ReportArgs) -> Result<()> {
    if let Some(missing) = args.inputs.iter().find(|input| !input.exists()) {
        return Err(bad_input(format!("{} does not exist", missing.display())));
    }
    let out = match (args.out, &args.inputs[..]) {
        (Some(out), _) => out,
        (None, [only]) if only.join(evalsweep_results::RESULTS_JSONL).exists() => only.clone(),
        (None, _) => return Err(bad_input("say where to write the report, with --out DIR")),
    };
    let folder = Folder::lock(&out)?;
    let is_input =
        args.inputs.iter().any(|input| input.canonicalize().ok() == out.canonicalize().ok());
    if let Some(run) = Folder::run_name_in(&out)?.filter(|_| !is_input) {
        return Err(bad_input(format!(
            "{} holds the run `{run}`, whose results would be replaced; name it as an input too, or \
             choose another --out",
            out.display()
        )));
    }
    let mut warnings = Vec::new();
    let sources = open_inputs(&args.inputs, &mut warnings)?;
    if !is_input {
        check_target(&sources, &out)?;
    }
    let mut summary = merge(sources, &out)?;
    summary.warnings.extend(warnings);
    evalsweep_client::gather_texts(&args.inputs, &folder)?;
    for (name, printed) in args.display_name {
        if !summary.cells.iter().any(|cell| cell.dataset == name || cell.context_mode == name) {
            return Err(bad_input(format!(
                "--display-name: the results have no context mode or dataset `{name}`"
            )));
        }
        summary.info.display_names.insert(name, printed);
    }
    let selection = CellFilter {
        datasets: args.datasets,
        models: args.models,
        context_modes: args.context_modes,
        swept: args.swept,
    };
    let summary = selection.apply(&out, summary)?;
    for format in args.format {
        let written = match format {
            Format::Markdown => export(&out, &summary, evalsweep_results::Format::Markdown)?,
            Format::Latex => export(&out, &summary, evalsweep_results::Format::Latex)?,
            Format::Parquet => export(&out, &summary, evalsweep_results::Format::Parquet)?,
            Format::Original => evalsweep_results::originals::export(&out)?,
        };
        for path in written {
            note(format_args!("Wrote {}", path.display()));
        }
    }
    let style = FigureStyle {
        inches: args.figure_size,
        no_titles: args.no_titles,
        no_footnotes: args.no_footnotes,
    };
    present(folder.path(), summary, &[], style).await
}

pub fn compare(args: CompareArgs) -> Result<()> {
    let CompareArgs {
        dir,
        first,
        second,
        by,
        dataset,
        model,
        context_mode,
        sweep,
        alternative,
        json,
    } = args;
    let options =
        CompareOptions { first, second, by, dataset, model, context_mode, sweep, alternative };
    let comparison = evalsweep_results::compare(&dir, &options)?;
    match json {
        true => terminal::print(serde_json::to_string_pretty(&comparison)?),
        false => terminal::print(comparison.to_string().trim_end()),
    }
}

pub async fn show(args: ShowArgs) -> Result<()> {
    let ShowArgs { dir, dataset, model, context_mode, sweep, seed, row, item_id, all, data } = args;
    let filter = UnitFilter { dataset, model, context_mode, sweep, seed, row, item_id };
    if all {
        let print = move || {
            evalsweep_client::show_all(&dir, &filter, data, |it| terminal::print(it.to_json()))
        };
        return spawn_blocking(print).await?;
    }
    let transcript = spawn_blocking(move || evalsweep_client::show(&dir, &filter, data)).await??;
    terminal::print(terminal::transcript_text(&transcript))?;
    if let Some(problem) = &transcript.problem {
        tracing::warn!("not every prompt could be built again: {problem}");
    }
    if transcript.other_matches > 0 {
        note(format_args!(
            "{} more units fit; choose with --dataset, --model, --context-mode, --sweep, --seed and --row.",
            transcript.other_matches
        ));
    }
    Ok(())
}

//! The terminal's tables, against the files in `snapshots/`. `UPDATE_SNAPSHOTS=1` writes those anew.

use std::{fs, path::Path};

use evalsweep_results::{
    CellFilter, Format, PlannedCell, Row, RunInfo, Spending, Status, Stop, StopRuling, export,
};

use crate::support::*;

fn assert_snapshot(name: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots").join(name);
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::write(&path, text).expect("a writable snapshot");
    }
    assert_eq!(text, fs::read_to_string(path).expect("a snapshot"), "{name}");
}

/// Later models and modes do better. `none` has unreadable replies, the last model's `raw` errors,
/// and the first model's `summary` stopped early.
fn sweep(models: usize) -> Folder {
    let names = Vec::from_iter((0..models).map(|index| format!("model-{index}")));
    let mut info = info(&Vec::from_iter(names.iter().map(String::as_str)), 40);
    let modes = ["none", "summary", "raw"];
    let in_modes = |cell: &PlannedCell| {
        modes.map(|mode| PlannedCell { context_mode: mode.into(), ..cell.clone() })
    };
    info.planned = info.planned.iter().flat_map(in_modes).collect();
    (info.planned[1].planned, info.planned[1].ruling) = (
        100,
        Some(StopRuling { stopped: Some(Stop::Precision), skipped: 60, ..StopRuling::default() }),
    );
    let spent = |role: &str, model: &str| Spending {
        role: role.into(),
        model: model.into(),
        calls: 120,
        cost_usd: Some(1.5),
        ..Spending::default()
    };
    let spending = names
        .iter()
        .map(|name| spent("model", name))
        .chain([spent("summarizer", "helper")])
        .collect();
    let cells = (0..models).flat_map(|model| (0..3).map(move |mode| (model, mode)));
    let rows = cells.flat_map(|(model, mode)| {
        let rows = rows(&names[model], (4 * model + 13 * mode + 5) as u32, 40).into_iter();
        rows.map(move |row| match (Row { context_mode: modes[mode].into(), ..row }, mode) {
            (row, 0) if row.row >= 35 => {
                Row { status: Status::NoAnswer, detail: "unparsed".into(), ..row }
            }
            (row, 2) if row.row >= 36 && model == models - 1 => {
                Row { status: Status::Error, ..row }
            }
            (row, _) => row,
        })
    });
    Folder::write(RunInfo { spending, ..info }, rows)
}

#[test]
fn the_brief_form_is_a_matrix_and_each_kind_of_warning_once() {
    let summary = sweep(3).summary;
    let warnings = summary
        .grouped_warnings()
        .into_iter()
        .map(|(text, lines)| format!("{text} [{}]\n", lines.len()));
    assert_snapshot("brief.txt", &format!("{}\n{}", summary.brief(), String::from_iter(warnings)));
}

#[test]
fn the_details_hold_every_cell() {
    assert_snapshot("details.txt", &sweep(3).summary.table());
}

#[test]
fn a_selection_is_ranked_and_ordered_by_itself() {
    let folder = sweep(3);
    let pick = |models: &[&str], modes: &[&str]| {
        let owned = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
        CellFilter { models: owned(models), context_modes: owned(modes), ..CellFilter::default() }
            .apply(folder.path(), folder.summary.clone())
    };
    let picked = pick(&["model-0", "model-1"], &["summary", "none"]).unwrap();
    export(folder.path(), &picked, Format::Latex).unwrap();
    assert_snapshot("picked.txt", &(picked.brief() + &pick(&[], &["raw"]).unwrap().brief()));
    assert_snapshot("picked.tex", &folder.text("matrix.tex"));
    assert!(pick(&["model-00"], &[]).unwrap_err().to_string().contains("did you mean `model-0`"));
}

#[test]
fn long_latex_tables_come_in_parts_and_lose_no_row() {
    let folder = sweep(50);
    export(folder.path(), &folder.summary, Format::Latex).unwrap();
    let matrix = folder.text("matrix.tex");
    assert!((0..50).all(|model| matrix.matches(&format!("{{}}model-{model} ")).count() == 1));
    let latex = folder.text("summary.tex");
    assert!(latex.split(r"\begin{tabular}").all(|part| part.matches(r"\\").count() <= 46));
}

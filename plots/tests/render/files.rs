//! Which files are written, and which removed.

use std::fs;

use evalsweep_results::{Row, Status};

use crate::runs::{Run, failed, names};

fn one_cell() -> Run {
    Run { models: names(&["baseline/random"]), modes: names(&["raw"]), ..Run::small() }
}

#[test]
fn every_figure_comes_in_three_formats() {
    let folder = Run::small().with_every_figure().write("formats", Some);
    let rendered = folder.render();
    assert_eq!(rendered.charts, [folder.dir.join("plots/chat-score.png")]);
    assert_eq!(rendered.report, folder.dir.join("report.html"));
    let kinds = ["contrast", "cost", "heatmap", "length", "rate-distractor", "score", "stages"];
    let stems = kinds.map(|kind| format!("chat-{kind}"));
    for (extension, magic) in [("svg", &b"<svg"[..]), ("png", b"\x89PNG"), ("pdf", b"%PDF")] {
        assert_eq!(folder.figures(extension), stems);
        for stem in &stems {
            let bytes = fs::read(folder.dir.join(format!("plots/{stem}.{extension}"))).unwrap();
            assert!(bytes.starts_with(magic), "{stem}.{extension}");
        }
    }
}

#[test]
fn figures_with_nothing_to_show_are_not_drawn() {
    let bare = |row| Some(Row { metrics: Default::default(), tags: Default::default(), ..row });
    let folder = one_cell().with_every_figure().write("bare", bare);
    folder.render();
    assert_eq!(folder.figures("svg"), ["chat-score"]);

    let folder =
        Run::small().write("all-failed", |row| Some(failed(row, Status::Error, "HTTP 500")));
    let rendered = folder.render();
    assert!(rendered.charts.is_empty() && folder.figures("svg").is_empty());
    assert!(folder.read("report.html").contains("HTTP 500"));
}

#[test]
fn stale_figures_go_and_the_users_files_stay() {
    let mut folder = one_cell().with_every_figure().write("stale", Some);
    folder.render();
    fs::write(folder.dir.join("plots/chat-mine.svg"), "mine").unwrap();
    folder.summary.info.datasets[0].view = Default::default();
    folder.render();
    assert_eq!(folder.figures("svg"), ["chat-mine", "chat-score"]);
    assert_eq!(folder.figures("pdf"), ["chat-score"]);
}

#[test]
fn an_edited_index_removes_nothing_outside_the_folder() {
    let folder = one_cell().write("index", Some);
    fs::create_dir(folder.dir.join("plots")).unwrap();
    fs::write(folder.dir.join("paper.pdf"), "mine").unwrap();
    let index = r#"{"format": 1, "figures": ["../paper"]}"#;
    fs::write(folder.dir.join("plots/figures.json"), index).unwrap();
    folder.render();
    assert_eq!(folder.read("paper.pdf"), "mine");
}

#[test]
fn any_dataset_name_gives_a_file_of_its_own_in_the_folder() {
    let datasets = names(&["../up", "a/b", "A:b", &"長".repeat(200)]);
    let folder = Run { datasets, ..one_cell() }.write("names", Some);
    let charts = folder.render().charts;
    assert!(charts.iter().all(|chart| chart.parent().unwrap() == folder.dir.join("plots")));
    let long = format!("{}-score", "長".repeat(27));
    assert_eq!(folder.figures("png"), ["A_b-2-score", "___up-score", "a_b-score", &long]);
}

#[test]
fn the_same_results_give_the_same_bytes() {
    let folder = one_cell().write("repeat", Some);
    let files =
        ["plots/chat-score.svg", "plots/chat-score.png", "plots/chat-score.pdf", "report.html"];
    let rendered = || {
        folder.render();
        files.map(|file| fs::read(folder.dir.join(file)).unwrap())
    };
    assert!(rendered() == rendered());
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let folder = one_cell().write("blocked", Some);
    fs::write(folder.dir.join("plots"), "a file in the way").unwrap();
    let message = evalsweep_plots::render(&folder.dir, &folder.summary, folder.style)
        .unwrap_err()
        .to_string();
    assert!(message.contains(folder.dir.join("plots").to_str().unwrap()), "{message}");
}

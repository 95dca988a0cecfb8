//! What the figures show, measured on their SVG as a renderer sets it.

use evalsweep_plots::FigureStyle;
use evalsweep_results::{Row, Status};
use resvg::usvg::{self, Node, Rect};

use crate::runs::{Folder, MARKUP, Run, failed, names};

/// The texts of a figure with the boxes of their outlines, and the figure's own box.
fn texts(svg: &str) -> (Vec<(String, Rect)>, Rect) {
    fn collect(group: &usvg::Group, found: &mut Vec<(String, Rect)>) {
        for node in group.children() {
            match node {
                Node::Group(group) => collect(group, found),
                Node::Text(text) => {
                    let words = text.chunks().iter().map(|chunk| chunk.text()).collect();
                    found.push((words, text.abs_stroke_bounding_box()));
                }
                Node::Path(_) | Node::Image(_) => {}
            }
        }
    }
    let mut options = usvg::Options::default();
    options.fontdb_mut().load_font_data(include_bytes!("../../assets/DejaVuSans.ttf").to_vec());
    let tree = usvg::Tree::from_str(svg, &options).unwrap();
    let mut found = Vec::new();
    collect(tree.root(), &mut found);
    (found, tree.size().to_rect(0.0, 0.0).unwrap())
}

fn labels(folder: &Folder, figure: &str) -> Vec<String> {
    let (texts, _) = texts(&folder.read(&format!("plots/{figure}.svg")));
    texts.into_iter().map(|(text, _)| text).collect()
}

/// Renders, and checks that no text of any figure touches another or the edge.
fn assert_legible(folder: &Folder, figures: usize) {
    folder.render();
    assert_eq!(folder.figures("svg").len(), figures);
    for figure in folder.figures("svg") {
        let (texts, page) = texts(&folder.read(&format!("plots/{figure}.svg")));
        assert!(texts.len() > 5, "{figure} lacks its text");
        for (index, (text, area)) in texts.iter().enumerate() {
            let inside = area.left() > 0.0 && area.right() < page.right();
            assert!(
                inside && area.top() > 0.0 && area.bottom() < page.bottom(),
                "{figure}: {text}"
            );
            for (other, other_area) in &texts[..index] {
                assert!(area.intersect(other_area).is_none(), "{figure}: {text} meets {other}");
            }
        }
    }
}

/// The Qwen models' windows are too short for all of `raw`, and some of OpenAI's calls fail.
fn with_gaps(row: Row) -> Option<Row> {
    Some(match (&*row.model, &*row.context_mode) {
        (model, "raw") if model.contains("Qwen") => failed(row, Status::Error, ""),
        (model, "none") if model.contains("gpt") && row.row < 3 => {
            failed(row, Status::Error, "HTTP 500")
        }
        _ => row,
    })
}

#[test]
fn two_models_are_legible() {
    assert_legible(&Run::small().with_every_figure().write("small", with_gaps), 7);
}

#[test]
fn thirty_long_names_by_five_modes_are_legible() {
    assert_legible(&Run::crowded().with_every_figure().write("crowded", with_gaps), 7);
}

#[test]
fn one_mode_of_25_models_fits_a_wide_figure_without_words_around_it() {
    let models = (0..25).map(|index| format!("claude-sonnet-4-5-{index}")).collect();
    let mut folder = Run { models, modes: names(&["raw"]), ..Run::small() }.write("paper", Some);
    folder.style = FigureStyle { inches: Some((10.0, 4.0)), no_titles: true, no_footnotes: true };
    let shrunk = folder.render().shrunk;
    assert!(!shrunk.contains(&"chat-score".to_owned()), "{shrunk:?}");
    for figure in folder.figures("svg") {
        assert!(
            folder.read(&format!("plots/{figure}.svg")).contains(r#"width="720pt" height="288pt""#),
            "{figure}"
        );
    }
    let (texts, page) = texts(&folder.read("plots/chat-score.svg"));
    assert_eq!(texts.iter().filter(|(text, _)| text.starts_with("claude")).count(), 25);
    assert!(texts.iter().all(|(text, area)| !text.contains("chat")
        && !text.contains("interval")
        && area.left() > 0.0
        && area.bottom() < page.bottom()));

    folder.style.inches = Some((1.0, 1.0));
    assert!(folder.render().shrunk.contains(&"chat-score".to_owned()));
}

#[test]
fn the_cost_figure_counts_helpers_and_names_its_frontier() {
    let folder = Run::crowded().write("frontier", |row| {
        let is_best =
            row.model.ends_with("-v7") && ["summary", "none"].contains(&&*row.context_mode);
        let full_cost_usd = (row.context_mode == "summary").then_some(9.0);
        Some(Row {
            score: Some(f64::from(is_best)),
            cost_usd: Some(if row.context_mode == "summary" { 0.001 } else { 0.01 }),
            full_cost_usd,
            ..row
        })
    });
    folder.render();
    let labels = labels(&folder, "chat-cost");
    let named = Vec::from_iter(labels.iter().filter(|label| label.contains("100.0")));
    assert!(matches!(named[..], [only] if only.contains("v7 (none)")), "{labels:?}");
}

#[test]
fn odd_names_and_many_modes_are_legible() {
    let run = Run {
        models: names(&[MARKUP, &"W".repeat(300), "nul\0 and\ttab"]),
        modes: (1..=12).map(|count| format!("summary:{count}000")).collect(),
        ..Run::small()
    };
    assert_legible(&run.with_every_figure().write("odd", Some), 8);
}

#[test]
fn models_are_grouped_by_family_with_baselines_last() {
    let models = ["baseline/shortest", "gpt-4.1", "claude-opus-4-1", "o3", "claude-haiku-4-5"];
    let run = Run { models: names(&models), modes: names(&["raw"]), ..Run::small() };
    let folder = run.write("families", |row| {
        let right = match &*row.model {
            "baseline/shortest" => 50,
            "claude-opus-4-1" => 40,
            "o3" => 30,
            _ => 10,
        };
        Some(Row { score: Some(f64::from(row.row < right)), ..row })
    });
    assert_legible(&folder, 3);
    let labels = labels(&folder, "chat-score");
    let order =
        "Claude claude-opus-4-1 claude-haiku-4-5 OpenAI o3 gpt-4.1 Baselines baseline/shortest";
    assert!(labels.join(" ").contains(order), "{labels:?}");
    assert!(labels.contains(&"Chance (20%)".to_owned()));
}

#[test]
fn a_missing_cell_is_a_gap_and_a_zero_is_a_bar() {
    let folder = Run::small().write("gaps", |row| with_gaps(Row { score: Some(0.0), ..row }));
    folder.render();
    for figure in ["chat-score", "chat-heatmap"] {
        let labels = labels(&folder, figure);
        let count = |wanted: &str| labels.iter().filter(|label| *label == wanted).count();
        assert_eq!([count("0.0"), count("0.0 (3)"), count("– (60)")], [2, 1, 1], "{figure}");
    }
    // Each mode's colour is in the legend, and in a bar for each model that has a score.
    let svg = folder.read("plots/chat-score.svg");
    assert_eq!([svg.matches("#0072B2").count(), svg.matches("#E69F00").count()], [3, 2]);
}

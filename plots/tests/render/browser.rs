//! Uses `report.html` in headless Chromium.
//!
//! `visit.html` opens the page unchanged in a frame, so that its security policy is in force.

use std::fs;

use evalsweep_results::{Row, Spending, Status, Step};
use evalsweep_testkit::Browser;
use serde_json::{Value, json};

use crate::runs::{Folder, MARKUP, Run, failed, names};

/// What `visit.html` saw in the folder's report.
fn visit(folder: &Folder) -> Value {
    let page = folder.dir.join("visit.html");
    fs::write(&page, include_str!("visit.html")).unwrap();
    let mut browser = Browser::open(&format!("file://{}", page.display()));
    browser.shows("output", "visited");
    browser.value("seen")
}

/// `good` gets rows 0 to 39 right. The other model gets 35 to 44 right, and fails on row 59.
fn scripted(row: Row) -> Option<Row> {
    if row.model == "good" {
        return Some(Row { score: Some(f64::from(row.row < 40)), ..row });
    }
    if row.row == 59 {
        return Some(failed(row, Status::Error, MARKUP));
    }
    let step = Step { action: "search".into(), input: MARKUP.into(), observation: MARKUP.into() };
    let score = Some(f64::from((35..45).contains(&row.row)));
    Some(Row { score, reply: MARKUP.into(), item_id: MARKUP.into(), trace: vec![step], ..row })
}

#[test]
fn a_reader_can_sort_filter_and_compare_and_markup_stays_text() {
    let run = Run {
        datasets: names(&[MARKUP]),
        models: names(&[MARKUP, "good"]),
        modes: names(&["raw"]),
        ..Run::small()
    };
    let mut folder = run.with_every_figure().write("browser", scripted);
    let spent =
        |role: &str, cost_usd| Spending { role: role.into(), cost_usd, ..Default::default() };
    folder.summary.info.spending = vec![spent("tested", Some(12.5)), spent("judge", None)];
    folder.render();
    let seen = visit(&folder);
    let expected = json!({
        "title": "sweep · evalsweep report",
        "styled": true,
        "figures": folder.figures("svg").len(),
        "ranked": ["good", MARKUP],
        "sortedByScore": [MARKUP, "good"],
        "filtered": ["good"],
        "opened": {"status": "Showing 60 of 60.", "reply": MARKUP, "observation": MARKUP, "items": 10},
        "afterMore": 20,
        "compared": "Showing 40 of 60. Of the 59 here that both scored, \
                     the first is better on 5, the second on 35, and they tie on 19.",
        "replies": [MARKUP, "Going by the history"],
        "failure": {"cause": MARKUP, "row": "Row 59"},
        "cost": {"total": "at least $12.50", "byRole": ["$12.50", "unknown"]},
        "contentHash": "c0ffee".repeat(8),
        "elementsFromMarkup": 0,
        "addedScriptRan": false,
    });
    assert_eq!(seen, expected);
}

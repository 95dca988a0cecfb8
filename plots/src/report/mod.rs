//! `report.html`: a style sheet, a script and the run's data as JSON, in one offline file.
//!
//! Text from users and models enters the page only inside the JSON, and the script shows it only
//! as text nodes. The content security policy is a second fence: nothing else may run or load.

mod data;
mod embed;
mod sample;

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use evalsweep_results::Summary;
use ring::digest::{SHA256, digest};
use serde::Serialize;

use crate::PlotError;
use crate::charts::Value;
use crate::draw::canvas::Rect;
use crate::figures::{self, Figure};
pub use sample::item_json;

const STYLE: &str = include_str!("../../assets/report.css");
const SCRIPT: &str = concat!(
    include_str!("../../assets/widgets.js"),
    include_str!("../../assets/export.js"),
    include_str!("../../assets/table.js"),
    include_str!("../../assets/source.js"),
    include_str!("../../assets/filters.js"),
    include_str!("../../assets/items.js"),
    include_str!("../../assets/hardest.js"),
    include_str!("../../assets/figures.js"),
    include_str!("../../assets/live.js"),
    include_str!("../../assets/overall.js"),
    include_str!("../../assets/overview.js"),
    include_str!("../../assets/details.js"),
    include_str!("../../assets/router.js"),
);

/// A figure, as the page shows it.
#[derive(Serialize)]
pub struct Illustration {
    dataset: String,
    subject: String,
    is_main: bool,
    /// The name of its files, without extension.
    stem: String,
    url: String,
    /// For each value: its cell, its box as shares of the picture, and its mean and interval.
    spots: Vec<(usize, [f32; 4], [f32; 3])>,
}

impl Illustration {
    pub fn new(dataset: &str, figure: &Figure, stem: String, svg: &str) -> Self {
        let (width, height, short) = (figure.canvas.width, figure.canvas.height, data::short);
        let spot = |(area, value): &(Rect, Value)| {
            let (left, top, (low, high)) = (
                area.left / width,
                area.top / height,
                value.interval.unwrap_or((value.mean, value.mean)),
            );
            (
                value.cell,
                [left, top, area.right / width - left, area.bottom / height - top].map(short),
                [value.mean, low, high].map(short),
            )
        };
        let url = format!("data:image/svg+xml;base64,{}", BASE64.encode(svg));
        Self {
            dataset: dataset.to_owned(),
            subject: figure.subject.clone(),
            is_main: figure.kind == figures::MAIN,
            stem,
            url,
            spots: figure.canvas.spots.iter().map(spot).collect(),
        }
    }
}

pub fn page(dir: &Path, summary: &Summary, figures: &[Illustration]) -> Result<String, PlotError> {
    Ok(html(data::collect(Some(dir), summary, figures)?.get(), "'none'"))
}

/// The same page with no data in it. It asks the server that it came from.
pub fn live_page() -> String {
    html("null", "'self'")
}

pub fn live_data(summary: &Summary, figures: &[Illustration]) -> Result<String, PlotError> {
    Ok(data::collect(None, summary, figures)?.get().to_owned())
}

fn html(data: &str, connect: &str) -> String {
    // A browser hashes these after turning CRLF, which a checkout may have, into LF.
    let (style, script) = (STYLE.replace('\r', ""), SCRIPT.replace('\r', ""));
    let policy = format!(
        "default-src 'none'; connect-src {connect}; img-src data:; style-src {}; script-src {}; base-uri 'none'; form-action 'none'",
        allowed_by_hash(&style),
        allowed_by_hash(&script),
    );
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>evalsweep report</title>
<style>{style}</style>
</head>
<body>
<noscript>This report needs JavaScript. Its numbers are also in summary.csv, and its figures in plots/.</noscript>
<script type="application/json" id="data">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"#
    )
}

fn allowed_by_hash(source: &str) -> String {
    format!("'sha256-{}'", BASE64.encode(digest(&SHA256, source.as_bytes())))
}

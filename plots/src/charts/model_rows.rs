//! The column of model names, under family headings, that bar charts and heat maps share.

use std::collections::BTreeSet;

use super::ModelRow;
use super::frame::{LABEL, LEFT, SMALL, right};
use crate::draw::canvas::{Canvas, Rect, Style};
use crate::draw::font;
use crate::draw::palette::{GRID, INK, WASH};

const WIDEST_NAME: f64 = 165.0;
/// For so many models that a page gets tight.
const SMALL_NAME: Style = Style::new(6.2, INK);
const HEADING_HEIGHT: f64 = 10.0;
const INDENT: f64 = 6.0;

pub(super) struct ModelRows<'a> {
    lines: Vec<Line<'a>>,
    style: Style,
    /// Where the chart may start, to the right of the names.
    pub right: f64,
    pub height: f64,
}

struct Line<'a> {
    row: &'a ModelRow,
    name: Vec<String>,
    heading: Option<&'a str>,
    top: f64,
    height: f64,
}

impl<'a> ModelRows<'a> {
    /// Gives each row `least_height`, or what its name needs.
    pub fn new(rows: &'a [ModelRow], least_height: f64, canvas: &Canvas) -> Self {
        let families: Vec<_> = rows.chunk_by(|a, b| a.family == b.family).collect();
        // Headings help only where they gather some models and part them from others.
        let distinct = BTreeSet::from_iter(rows.iter().map(|row| &row.family)).len();
        let headed =
            families.len() > 1 && families.len() < rows.len() && families.len() == distinct;
        let style = if rows.len() > 24 { SMALL_NAME } else { LABEL };
        let name_width = name_width(rows, style).min(0.4 * canvas.width);
        let mut lines = Vec::new();
        let mut top = 0.0;
        for (index, row) in families.into_iter().flat_map(|family| family.iter().enumerate()) {
            let heading = (headed && index == 0).then_some(row.family.as_str());
            top += heading.map_or(0.0, |_| HEADING_HEIGHT);
            let name = font::wrap(&row.name, style.size, name_width, 3);
            let height = least_height.max(name.len() as f64 * style.line_height() + 1.8);
            lines.push(Line { row, name, heading, top, height });
            top += height;
        }
        let names = font::widest(lines.iter().flat_map(|line| &line.name), style.size);
        let headings = font::widest(lines.iter().filter_map(|line| line.heading), SMALL.size);
        let right = LEFT + (names + INDENT).max(headings) + 6.0;
        Self { lines, style, right, height: top }
    }

    /// Shades every other row if names wrap, when spacing alone no longer tells rows apart.
    pub fn draw_stripes(&self, canvas: &mut Canvas, top: f64) {
        if self.lines.iter().any(|line| line.name.len() > 1) {
            for line in self.lines.iter().step_by(2) {
                let stripe = Rect::new(
                    (LEFT - 2.0, top + line.top),
                    right(canvas) - LEFT + 4.0,
                    line.height,
                );
                canvas.rect(stripe, WASH);
            }
        }
    }

    /// Draws the names and headings from `top` down.
    pub fn draw(&self, canvas: &mut Canvas, top: f64) {
        let headed = self.lines.iter().any(|line| line.heading.is_some());
        let x = if headed { LEFT + INDENT } else { LEFT };
        for line in &self.lines {
            if let Some(heading) = line.heading {
                let y = top + line.top - HEADING_HEIGHT / 2.0 + 0.5;
                canvas.text(heading, (LEFT, y), SMALL);
                let after = LEFT + font::width(heading, SMALL.size) + 3.0;
                canvas.line([(after, y), (right(canvas), y)], 0.5, GRID);
            }
            canvas.lines(&line.name, (x, top + line.top + line.height / 2.0), self.style);
        }
    }

    /// Each row with the `y` of its middle and its height, when drawn from `top` down.
    pub fn bands(&self, top: f64) -> impl Iterator<Item = (&'a ModelRow, f64, f64)> {
        self.lines
            .iter()
            .map(move |line| (line.row, top + line.top + line.height / 2.0, line.height))
    }
}

/// The width to wrap names at. Once some need two lines, the least that two lines allow.
fn name_width(rows: &[ModelRow], style: Style) -> f64 {
    let longest = font::widest(rows.iter().map(|row| &row.name), style.size);
    let fits = |width: &f64| {
        rows.iter().all(|row| font::wrap(&row.name, style.size, *width, 3).len() <= 2)
    };
    let mut narrower = [0.6, 0.7, 0.8, 0.9].into_iter().map(|share| share * WIDEST_NAME);
    if longest <= WIDEST_NAME { WIDEST_NAME } else { narrower.find(fits).unwrap_or(WIDEST_NAME) }
}

/// Writes a title over each column of `width`, `pitch` apart from `left` on, and moves below them.
pub(super) fn column_titles(
    canvas: &mut Canvas,
    titles: &[String],
    left: f64,
    pitch: f64,
    width: f64,
) {
    let wrapped: Vec<_> =
        titles.iter().map(|title| font::wrap(title, LABEL.size, width, 3)).collect();
    let height = wrapped.iter().map(Vec::len).max().unwrap_or(0) as f64 * LABEL.line_height();
    for (index, lines) in wrapped.iter().enumerate() {
        let at = (left + index as f64 * pitch + width / 2.0, canvas.height + height / 2.0);
        canvas.lines(lines, at, LABEL.centered());
    }
    canvas.height += height + 2.0;
}

/// How many columns to put side by side so that `count` of them fill even blocks of at most `most`.
pub(super) fn columns_per_block(count: usize, most: usize) -> usize {
    count.div_ceil(count.div_ceil(most.max(1)).max(1)).max(1)
}

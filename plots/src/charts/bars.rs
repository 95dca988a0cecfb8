//! Horizontal bars with intervals: a row per model, a bar per series, and panels side by side.
//!
//! Bars lie flat so that long names stay level and more models only make the figure taller.

use super::frame::{self, Frame, SMALL, Swatch, right};
use super::model_rows::{self, ModelRows};
use super::scale::PercentScale;
use super::{Entry, ModelRow, Reference, Series, Value};
use crate::draw::canvas::{Canvas, Rect};
use crate::draw::font;
use crate::draw::palette::{self, Color, GRID, INK, MUTED};

/// Bars get thinner until the rows fit in this height, which with the frame is a page's.
const ROWS_HEIGHT: f64 = 470.0;
const BARS_IN_AN_INCH: f64 = 3.0;
const MOST_PANELS: usize = 5;
const PANEL_GAP: f64 = 14.0;

pub(super) const MODEL_LEFT_OUT: &str =
    "In brackets: the model's units that were too long, failed or did not run.";

pub struct BarChart {
    pub frame: Frame,
    pub axis: String,
    /// The panels' titles; none for a chart of one panel.
    pub panels: Vec<String>,
    pub series: Vec<Series>,
    /// Each row's entries run through the series of the first panel, then of the next.
    pub rows: Vec<ModelRow>,
    pub reference: Option<Reference>,
}

struct Layout<'a> {
    rows: ModelRows<'a>,
    scale: PercentScale,
    thickness: f64,
    /// Whether there is room to print every bar's value.
    numbered: bool,
    /// The width of the column of numbers to the right of each panel.
    numbers_width: f64,
    columns: usize,
}

impl BarChart {
    /// In a wide and low figure, many bars stand up.
    pub fn draw(&self) -> Canvas {
        let is_low = |(width, height): (f64, f64)| {
            width > height && self.entries().count() as f64 > BARS_IN_AN_INCH * height
        };
        match self.panels.is_empty() && self.frame.style.inches.is_some_and(is_low) {
            true => self.frame.fit(|canvas| super::columns::draw(self, canvas)),
            false => self.frame.fit(|canvas| self.draw_on(canvas)),
        }
    }

    pub(super) fn draw_legend(&self, canvas: &mut Canvas) {
        let by_series = self.rows.iter().all(|row| row.color.is_none());
        let listed = if by_series { self.series.as_slice() } else { &[] };
        frame::legend(canvas, listed, Swatch::Bar, self.reference.as_ref());
    }

    pub(super) fn scale(&self) -> PercentScale {
        let uppers = self.entries().filter_map(|entry| entry.value).map(|value| value.upper());
        PercentScale::covering(uppers.chain(self.reference.as_ref().map(|r| r.value)))
    }

    fn draw_on(&self, mut canvas: Canvas) -> Canvas {
        let layout = self.layout(&canvas);
        self.draw_legend(&mut canvas);
        for first in (0..self.panels.len().max(1)).step_by(layout.columns) {
            self.draw_block(&mut canvas, &layout, first);
        }
        let middle = (layout.rows.right + right(&canvas) - layout.numbers_width) / 2.0;
        frame::axis_title(&mut canvas, &self.axis, middle);
        let remark = if layout.numbered { frame::LEFT_OUT } else { MODEL_LEFT_OUT };
        self.frame.close(canvas, self.entries().any(|entry| entry.left_out > 0).then_some(remark))
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.rows.iter().flat_map(|row| &row.entries)
    }

    fn layout(&self, canvas: &Canvas) -> Layout<'_> {
        let bars = self.series.len().max(1) as f64;
        let thickness = (ROWS_HEIGHT / (self.rows.len() as f64 * (bars + 0.8))).clamp(2.6, 10.0);
        let thickness = (thickness * canvas.stretch).clamp(1.8, 24.0);
        let columns = model_rows::columns_per_block(self.panels.len(), MOST_PANELS);
        let numbered = thickness >= SMALL.size + 0.5 && columns <= 2;
        let panels = self.rows.iter().flat_map(|row| row.entries.chunks(bars as usize));
        let numbers = match numbered {
            true => font::widest(self.entries().map(Entry::label), SMALL.size),
            false => font::widest(panels.filter_map(left_out_label), SMALL.size),
        };
        Layout {
            rows: ModelRows::new(
                &self.rows,
                thickness * bars + (thickness * 0.8).clamp(3.0, 7.0),
                canvas,
            ),
            scale: self.scale(),
            thickness,
            numbered,
            numbers_width: if numbers > 0.0 { numbers + 4.0 } else { 0.0 },
            columns,
        }
    }

    /// Draws the names, and beside them the panels from `first` on that fit.
    fn draw_block(&self, canvas: &mut Canvas, layout: &Layout, first: usize) {
        // The last tick's label hangs over the panel's edge, into the numbers' column or a gap.
        let after = layout.numbers_width.max(7.0);
        let gap =
            (layout.numbers_width + if layout.numbered { PANEL_GAP } else { 5.0 }).max(PANEL_GAP);
        let pitch = (right(canvas) - after + gap - layout.rows.right) / layout.columns as f64;
        let width = pitch - gap;
        let last = (first + layout.columns).min(self.panels.len().max(1));
        if let Some(titles) = self.panels.get(first..last) {
            model_rows::column_titles(canvas, titles, layout.rows.right, pitch, width);
        }
        let top = canvas.height;
        layout.rows.draw_stripes(canvas, top);
        layout.rows.draw(canvas, top);
        for panel in first..last {
            let left = layout.rows.right + (panel - first) as f64 * pitch;
            self.draw_panel(
                canvas,
                layout,
                panel,
                Rect::new((left, top), width, layout.rows.height),
            );
        }
        canvas.height += layout.rows.height + 13.0;
    }

    fn draw_panel(&self, canvas: &mut Canvas, layout: &Layout, panel: usize, area: Rect) {
        let width = area.right - area.left;
        for (share, label) in layout.scale.ticks((width / 17.0).min(6.0) as usize) {
            let x = area.left + share * width;
            canvas.line([(x, area.top), (x, area.bottom + 2.0)], 0.5, GRID);
            canvas.text(&label, (x, area.bottom + 7.0), SMALL.centered());
        }
        let bars = self.series.len().max(1);
        let numbers_x = area.right + layout.numbers_width;
        for (row, middle, _) in layout.rows.bands(area.top) {
            let entries = row.entries.chunks(bars).nth(panel).unwrap_or_default();
            for (index, (entry, series)) in entries.iter().zip(&self.series).enumerate() {
                let y = middle + (index as f64 - (bars - 1) as f64 / 2.0) * layout.thickness;
                if let Some(value) = entry.value {
                    let color = row.color.unwrap_or(palette::series(series.look));
                    layout.draw_bar(canvas, area, y, value, color);
                }
                if layout.numbered {
                    canvas.text(&entry.label(), (numbers_x, y), SMALL.right_aligned());
                }
            }
            if let Some(label) = left_out_label(entries).filter(|_| !layout.numbered) {
                canvas.text(&label, (area.right + 1.5, middle), SMALL);
            }
        }
        canvas.line([(area.left, area.top), (area.left, area.bottom + 2.0)], 0.6, MUTED);
        if let Some(reference) = &self.reference {
            let x = area.left + layout.scale.share(reference.value) * width;
            canvas.dashed_line((x, area.top), (x, area.bottom), INK);
        }
    }
}

impl Layout<'_> {
    fn draw_bar(&self, canvas: &mut Canvas, area: Rect, y: f64, value: Value, color: Color) {
        let x = |value: f64| area.left + self.scale.share(value) * (area.right - area.left);
        let half = self.thickness * 0.45;
        // A score of zero keeps a sliver, which tells it from a gap.
        let right = x(value.mean).max(area.left + 1.0);
        canvas.rect(Rect { left: area.left, top: y - half, right, bottom: y + half }, color);
        canvas.spots.push((Rect { top: y - half, bottom: y + half, ..area }, value));
        if let Some((low, high)) = value.interval {
            let (low, high, cap) = (x(low), x(high), (half * 0.45).max(0.7));
            let left_cap = [(low, y - cap), (low, y + cap), (low, y)];
            let right_cap = [(high, y), (high, y - cap), (high, y + cap)];
            let thickness = if self.numbered { 0.6 } else { 0.4 };
            canvas.line([left_cap, right_cap].concat(), thickness, INK);
        }
    }
}

pub(super) fn left_out_label(entries: &[Entry]) -> Option<String> {
    let left_out: u64 = entries.iter().map(|entry| entry.left_out).sum();
    (left_out > 0).then(|| format!("({left_out})"))
}

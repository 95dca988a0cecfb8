//! A table of models by columns, each cell shaded by its value.

use super::frame::{Frame, LABEL, LEFT, LEFT_OUT, SMALL, right};
use super::model_rows::{self, ModelRows};
use super::scale::PercentScale;
use super::{Entry, ModelRow};
use crate::draw::canvas::{Canvas, Rect, Style};
use crate::draw::font;
use crate::draw::palette::{self, MUTED};

pub struct HeatMap {
    pub frame: Frame,
    /// What the shades measure.
    pub key: String,
    pub columns: Vec<String>,
    pub rows: Vec<ModelRow>,
}

impl HeatMap {
    pub fn draw(&self) -> Canvas {
        self.frame.fit(|canvas| self.draw_on(canvas))
    }

    fn draw_on(&self, mut canvas: Canvas) -> Canvas {
        let entries = || self.rows.iter().flat_map(|row| &row.entries);
        let scale = PercentScale::covering(entries().filter_map(|e| e.value).map(|v| v.mean));
        let rows = ModelRows::new(
            &self.rows,
            canvas.stretch * if self.rows.len() > 15 { 13.0 } else { 18.0 },
            &canvas,
        );
        let narrowest = font::widest(entries().map(Entry::label), LABEL.size).max(30.0) + 6.0;
        let most = ((right(&canvas) - rows.right) / narrowest) as usize;
        let per_block = model_rows::columns_per_block(self.columns.len(), most);
        let pitch = (right(&canvas) - rows.right) / per_block as f64;

        for (block, titles) in self.columns.chunks(per_block).enumerate() {
            model_rows::column_titles(&mut canvas, titles, rows.right + 1.0, pitch, pitch - 2.0);
            let top = canvas.height;
            rows.draw(&mut canvas, top);
            for (row, y, height) in rows.bands(top) {
                let shown = row.entries.iter().skip(block * per_block).take(per_block);
                for (column, entry) in shown.enumerate() {
                    let x = rows.right + (column as f64 + 0.5) * pitch;
                    let area = Rect::around((x, y), pitch - 1.0, height - 1.0);
                    draw_cell(&mut canvas, area, entry, scale);
                }
            }
            canvas.height += rows.height + 6.0;
        }
        self.draw_key(&mut canvas, scale);

        self.frame.close(canvas, entries().any(|entry| entry.left_out > 0).then_some(LEFT_OUT))
    }

    fn draw_key(&self, canvas: &mut Canvas, scale: PercentScale) {
        const SHADES: u32 = 20;
        const KEY_WIDTH: f64 = 120.0;
        let (left, top) = (right(canvas) - KEY_WIDTH - 7.0, canvas.height);
        let title = font::wrap(&self.key, LABEL.size, left - LEFT - 6.0, 1);
        canvas.lines(&title, (left - 6.0, top + 3.0), LABEL.right_aligned());
        // Each shade runs to the key's end, under the next, so that no seams show between them.
        for share in (0..SHADES).map(|shade| f64::from(shade) / f64::from(SHADES)) {
            let rest = Rect::new((left + share * KEY_WIDTH, top), (1.0 - share) * KEY_WIDTH, 6.0);
            canvas.rect(rest, palette::ramp(share + 0.5 / f64::from(SHADES)));
        }
        for (share, label) in scale.ticks(5) {
            canvas.text(&label, (left + share * KEY_WIDTH, top + 11.0), SMALL.centered());
        }
        canvas.height += 15.0;
    }
}

fn draw_cell(canvas: &mut Canvas, area: Rect, entry: &Entry, scale: PercentScale) {
    let shade = entry.value.map(|value| palette::ramp(scale.share(value.mean)));
    canvas.spots.extend(entry.value.map(|value| (area, value)));
    if let Some(shade) = shade {
        canvas.rect(area, shade);
    }
    let style = Style::new(LABEL.size, shade.map_or(MUTED, palette::text_on));
    canvas.text(&entry.label(), area.center(), style.centered());
}

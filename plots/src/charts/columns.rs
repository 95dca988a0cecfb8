//! A bar chart of one panel with its bars upright, for a figure that is wide and low.

use std::f64::consts::FRAC_1_SQRT_2;

use super::ModelRow;
use super::bars::{BarChart, MODEL_LEFT_OUT, left_out_label};
use super::frame::{LABEL, LEFT, SMALL, right};
use super::plane::PLANE_LEFT;
use crate::draw::canvas::{Canvas, Rect, Style};
use crate::draw::font;
use crate::draw::palette::{self, GRID, INK, MUTED};

const USUAL_HEIGHT: f64 = 240.0;
const LONGEST_NAME: f64 = 140.0;
/// The share of a model's place that its bars fill.
const FILL: f64 = 0.78;

pub(super) fn draw(chart: &BarChart, mut canvas: Canvas) -> Canvas {
    chart.draw_legend(&mut canvas);
    let count = chart.rows.len() as f64;
    // Slanted lines stand closer than their ends do.
    let size = ((right(&canvas) - PLANE_LEFT - LONGEST_NAME / 2.0) / count * FRAC_1_SQRT_2 / 1.1)
        .clamp(2.0, LABEL.size);
    let name = |row: &ModelRow| {
        let name = font::wrap(&row.name, size, LONGEST_NAME, 1).concat();
        left_out_label(&row.entries).map_or(name.clone(), |left_out| format!("{name} {left_out}"))
    };
    let names = Vec::from_iter(chart.rows.iter().map(name));
    let reach = |name: &String| (font::width(name, size) + size) * FRAC_1_SQRT_2;
    let needed = |(index, name): (usize, &String)| {
        let share = (index as f64 + 0.5) / count;
        (LEFT + reach(name) - share * right(&canvas)) / (1.0 - share)
    };
    let left = names.iter().enumerate().map(needed).fold(PLANE_LEFT, f64::max);
    let area = Rect::new(
        (left, canvas.height + 9.0),
        right(&canvas) - left,
        USUAL_HEIGHT * canvas.stretch,
    );
    let (scale, pitch) = (chart.scale(), (area.right - area.left) / count);
    let y = |share: f64| area.bottom - share * (area.bottom - area.top);

    for (share, label) in scale.ticks(((area.bottom - area.top) / 16.0).min(6.0) as usize) {
        canvas.line([(area.left, y(share)), (area.right, y(share))], 0.5, GRID);
        canvas.text(&label, (area.left - 3.0, y(share)), SMALL.right_aligned());
    }
    canvas.text(&chart.axis, (area.left - PLANE_LEFT + LEFT + 4.0, y(0.5)), LABEL.upright());
    let thickness = FILL * pitch / chart.series.len().max(1) as f64;
    for (index, (row, name)) in chart.rows.iter().zip(&names).enumerate() {
        let middle = area.left + (index as f64 + 0.5) * pitch;
        canvas.text(name, (middle + 1.0, area.bottom + 5.0), Style::new(size, INK).slanted());
        for (place, (entry, series)) in row.entries.iter().zip(&chart.series).enumerate() {
            let Some(value) = entry.value else { continue };
            let x = middle - FILL * pitch / 2.0 + (place as f64 + 0.5) * thickness;
            // A score of zero keeps a sliver, which tells it from a gap.
            let top = y(scale.share(value.mean)).min(area.bottom - 1.0);
            let bar = Rect {
                left: x - 0.47 * thickness,
                top,
                right: x + 0.47 * thickness,
                bottom: area.bottom,
            };
            canvas.rect(bar, row.color.unwrap_or(palette::series(series.look)));
            canvas.spots.push((bar, value));
            if let Some((low, high)) = value.interval {
                let (low, high, cap) =
                    (y(scale.share(low)), y(scale.share(high)), (0.2 * thickness).min(2.5));
                canvas.line(
                    [
                        (x - cap, low),
                        (x + cap, low),
                        (x, low),
                        (x, high),
                        (x - cap, high),
                        (x + cap, high),
                    ],
                    0.5,
                    INK,
                );
            }
            if thickness >= font::width("100.0", SMALL.size) - 1.0 {
                let above = (x, y(scale.share(value.upper())) - 5.0);
                canvas.text(&format!("{:.1}", 100.0 * value.mean), above, SMALL.centered());
            }
        }
    }
    canvas.line(
        [(area.left, area.top), (area.left, area.bottom), (area.right, area.bottom)],
        0.6,
        MUTED,
    );
    if let Some(reference) = &chart.reference {
        let level = y(scale.share(reference.value));
        canvas.dashed_line((area.left, level), (area.right, level), INK);
    }
    canvas.height = area.bottom + 3.0 + names.iter().map(reach).fold(0.0, f64::max);
    chart
        .frame
        .close(canvas, chart.entries().any(|entry| entry.left_out > 0).then_some(MODEL_LEFT_OUT))
}

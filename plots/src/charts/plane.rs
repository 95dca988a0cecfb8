//! A plotting area with a number along the foot and a percentage up the side.

use super::Reference;
use super::frame::{LEFT, SMALL};
use super::scale::{self, NumberScale, PercentScale};
use crate::draw::canvas::{Canvas, Point, Rect};
use crate::draw::font;
use crate::draw::palette::{GRID, INK, MUTED};

/// Where a plane may start, leaving room for the y axis's title and ticks.
pub(super) const PLANE_LEFT: f64 = LEFT + 28.0;

/// The height of the x axis's ticks, below the plane.
pub(super) const TICKS_HEIGHT: f64 = 13.0;

pub(super) struct Plane {
    pub area: Rect,
    pub x: NumberScale,
    pub y: PercentScale,
}

impl Plane {
    pub fn at(&self, x: f64, y: f64) -> Point {
        let Rect { left, top, right, bottom } = self.area;
        (left + self.x.share(x) * (right - left), bottom - self.y.share(y) * (bottom - top))
    }

    /// The ends of a line across the plane at the value `y`.
    pub fn level(&self, y: f64) -> [Point; 2] {
        let (_, y) = self.at(1.0, y);
        [(self.area.left, y), (self.area.right, y)]
    }

    pub fn draw_axes(&self, canvas: &mut Canvas, label_y: bool, reference: Option<&Reference>) {
        let Rect { left, top, right, bottom } = self.area;
        for (share, label) in self.y.ticks(((bottom - top) / 16.0).min(6.0) as usize) {
            let y = bottom - share * (bottom - top);
            canvas.line([(left, y), (right, y)], 0.5, GRID);
            if label_y {
                canvas.text(&label, (left - 3.0, y), SMALL.right_aligned());
            }
        }
        for tick in self.x.ticks(((right - left) / 26.0).min(9.0) as usize) {
            let (x, _) = self.at(tick, 0.0);
            canvas.line([(x, top), (x, bottom + 2.0)], 0.5, GRID);
            let label = scale::compact(tick);
            // A label at the very edge would run into the next plane's.
            if font::width(&label, SMALL.size) / 2.0 < (x - left).min(right - x) + 3.0 {
                canvas.text(&label, (x, bottom + 7.0), SMALL.centered());
            }
        }
        canvas.line([(left, top), (left, bottom), (right, bottom)], 0.6, MUTED);
        if let Some(reference) = reference {
            let [from, to] = self.level(reference.value);
            canvas.dashed_line(from, to, INK);
        }
    }
}

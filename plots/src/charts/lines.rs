//! Small line charts on shared axes, so that no lines hide others.

use super::frame::{self, Frame, LABEL, LEFT, Swatch, right};
use super::model_rows::{column_titles, columns_per_block};
use super::plane::{PLANE_LEFT, Plane, TICKS_HEIGHT};
use super::scale::{NumberScale, PercentScale};
use super::{Reference, Series, Value};
use crate::draw::canvas::{Canvas, Rect};
use crate::draw::palette;

const PANEL_GAP: f64 = 9.0;

pub struct LinePanels {
    pub frame: Frame,
    pub x: NumberScale,
    pub x_axis: String,
    pub y_axis: String,
    pub series: Vec<Series>,
    pub panels: Vec<Panel>,
    pub reference: Option<Reference>,
}

pub struct Panel {
    pub title: String,
    pub lines: Vec<Line>,
}

pub struct Line {
    pub look: usize,
    /// In the order of x.
    pub points: Vec<(f64, Value)>,
}

impl LinePanels {
    pub fn draw(&self) -> Canvas {
        self.frame.fit(|canvas| self.draw_on(canvas))
    }

    fn draw_on(&self, mut canvas: Canvas) -> Canvas {
        let right = right(&canvas);
        let points = || self.panels.iter().flat_map(|p| &p.lines).flat_map(|line| &line.points);
        let reference = self.reference.as_ref();
        let y =
            PercentScale::covering(points().map(|p| p.1.upper()).chain(reference.map(|r| r.value)));
        let columns = columns_per_block(
            self.panels.len(),
            (canvas.width / if self.panels.len() > 12 { 90.0 } else { 150.0 }) as usize,
        );
        let pitch = (right - 4.0 + PANEL_GAP - PLANE_LEFT) / columns as f64;
        let width = pitch - PANEL_GAP;
        let height = (width * 0.7).min(170.0) * canvas.stretch;

        frame::legend(&mut canvas, &self.series, Swatch::Marker, reference);
        let top = canvas.height;
        for panels in self.panels.chunks(columns) {
            let titles: Vec<String> = panels.iter().map(|panel| panel.title.clone()).collect();
            column_titles(&mut canvas, &titles, PLANE_LEFT - 2.0, pitch, width + 4.0);
            for (column, panel) in panels.iter().enumerate() {
                let corner = (PLANE_LEFT + column as f64 * pitch, canvas.height + 1.0);
                let plane = Plane { area: Rect::new(corner, width, height), x: self.x, y };
                plane.draw_axes(&mut canvas, column == 0, reference);
                panel.draw(&mut canvas, &plane, if columns > 3 { 1.4 } else { 2.0 });
            }
            canvas.height += height + TICKS_HEIGHT + 3.0;
        }
        canvas.text(&self.y_axis, (LEFT + 4.0, (top + canvas.height) / 2.0), LABEL.upright());
        frame::axis_title(&mut canvas, &self.x_axis, (PLANE_LEFT + right) / 2.0);
        self.frame.close(canvas, None)
    }
}

impl Panel {
    fn draw(&self, canvas: &mut Canvas, plane: &Plane, radius: f64) {
        for (index, line) in self.lines.iter().enumerate() {
            // Lines share their x values, so each is set a little aside to show its intervals.
            let aside = (index as f64 - (self.lines.len() - 1) as f64 / 2.0) * radius * 0.6;
            let at = |x, y| {
                let (x, y) = plane.at(x, y);
                (x + aside, y)
            };
            for &(x, y) in &line.points {
                canvas.spots.push((Rect::around(at(x, y.mean), 3.0 * radius, 3.0 * radius), y));
                if let Some((low, high)) = y.interval {
                    canvas.line([at(x, low), at(x, high)], 0.5, palette::series(line.look));
                }
            }
            let points: Vec<_> = line.points.iter().map(|&(x, y)| at(x, y.mean)).collect();
            canvas.line(points.as_slice(), 0.9, palette::series(line.look));
            for point in points {
                frame::marker(canvas, point, radius, line.look);
            }
        }
    }
}

//! Small line charts on shared axes, one for each model, so that no lines hide others.

use super::frame::{self, Frame, LABEL, LEFT, RIGHT, Swatch};
use super::model_rows::{column_titles, columns_per_block};
use super::plane::{PLANE_LEFT, Plane, TICKS_HEIGHT};
use super::scale::{LogScale, PercentScale};
use super::{Reference, Series};
use crate::draw::canvas::{Canvas, Rect};
use crate::draw::palette;

const PANEL_GAP: f64 = 9.0;

pub struct LinePanels {
    pub frame: Frame,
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
    /// In the order of x, which is above zero.
    pub points: Vec<(f64, f64)>,
}

impl LinePanels {
    pub fn draw(&self) -> Canvas {
        let points = || self.panels.iter().flat_map(|p| &p.lines).flat_map(|line| &line.points);
        let x = LogScale::covering(points().map(|point| point.0));
        let reference = self.reference.as_ref();
        let y = PercentScale::covering(points().map(|p| p.1).chain(reference.map(|r| r.value)));
        let columns =
            columns_per_block(self.panels.len(), if self.panels.len() > 12 { 5 } else { 3 });
        let pitch = (RIGHT - 4.0 + PANEL_GAP - PLANE_LEFT) / columns as f64;
        let width = pitch - PANEL_GAP;
        let height = (width * 0.7).min(170.0);

        let mut canvas = self.frame.open();
        frame::legend(&mut canvas, &self.series, Swatch::Marker, reference);
        let top = canvas.height;
        for panels in self.panels.chunks(columns) {
            let titles: Vec<String> = panels.iter().map(|panel| panel.title.clone()).collect();
            column_titles(&mut canvas, &titles, PLANE_LEFT - 2.0, pitch, width + 4.0);
            for (column, panel) in panels.iter().enumerate() {
                let corner = (PLANE_LEFT + column as f64 * pitch, canvas.height + 1.0);
                let plane = Plane { area: Rect::new(corner, width, height), x, y };
                plane.draw_axes(&mut canvas, column == 0, reference);
                panel.draw(&mut canvas, &plane, if columns > 3 { 1.4 } else { 2.0 });
            }
            canvas.height += height + TICKS_HEIGHT + 3.0;
        }
        canvas.text(&self.y_axis, (LEFT + 4.0, (top + canvas.height) / 2.0), LABEL.upright());
        frame::axis_title(&mut canvas, &self.x_axis, (PLANE_LEFT + RIGHT) / 2.0);
        self.frame.close(canvas, None)
    }
}

impl Panel {
    fn draw(&self, canvas: &mut Canvas, plane: &Plane, radius: f64) {
        for line in &self.lines {
            let points: Vec<_> = line.points.iter().map(|&(x, y)| plane.at(x, y)).collect();
            canvas.line(points.as_slice(), 0.9, palette::series(line.look));
            for point in points {
                frame::marker(canvas, point, radius, line.look);
            }
        }
    }
}

//! Values against a cost, with the frontier of points that nothing cheaper beats.

use super::frame::{self, Frame, LABEL, LEFT, RIGHT, SMALL, Swatch};
use super::plane::{PLANE_LEFT, Plane, TICKS_HEIGHT};
use super::scale::{NumberScale, PercentScale};
use super::{Reference, Series, Value};
use crate::draw::canvas::{Canvas, Point, Rect, Style};
use crate::draw::font;
use crate::draw::palette::{self, INK, NEUTRAL};

const RADIUS: f64 = 2.4;
const TAG: Style = Style::new(6.0, INK).centered();

/// With more points than this, intervals would hide them.
const MOST_INTERVALS: usize = 40;

pub struct Scatter {
    pub frame: Frame,
    pub x_axis: String,
    pub y_axis: String,
    pub series: Vec<Series>,
    pub models: Vec<String>,
    pub dots: Vec<Dot>,
    pub reference: Option<Reference>,
}

pub struct Dot {
    /// An index into the chart's models.
    pub model: usize,
    pub look: usize,
    /// Above zero.
    pub x: f64,
    pub y: Value,
}

impl Scatter {
    pub fn draw(&self) -> Canvas {
        let mut canvas = self.frame.open();
        frame::legend(&mut canvas, &self.series, Swatch::Marker, self.reference.as_ref());
        let crowded = self.is_crowded();
        let uppers = self.dots.iter().map(|dot| dot.y.upper());
        let height = if crowded { 330.0 } else { 210.0 };
        let plane = Plane {
            area: Rect::new((PLANE_LEFT, canvas.height + 3.0), RIGHT - 8.0 - PLANE_LEFT, height),
            x: NumberScale::logarithmic(self.dots.iter().map(|dot| dot.x)),
            y: PercentScale::covering(uppers.chain(self.reference.as_ref().map(|r| r.value))),
        };
        plane.draw_axes(&mut canvas, true, self.reference.as_ref());
        self.draw_dots(&mut canvas, &plane);
        let (x, y) = plane.area.center();
        canvas.text(&self.y_axis, (LEFT + 4.0, y), LABEL.upright());
        canvas.height = plane.area.bottom + TICKS_HEIGHT;
        frame::axis_title(&mut canvas, &self.x_axis, x);

        let unlabelled = self.draw_labels(&mut canvas, &plane);
        let no_room = format!("Points with no room for their number: {unlabelled}.");
        let stepped = !self.frontier(&plane).is_empty();
        let remarks = [
            stepped.then_some("The grey steps join the points that nothing cheaper beats."),
            (!crowded).then_some("Vertical lines are 95% intervals."),
            (unlabelled > 0).then_some(no_room.as_str()),
        ];
        self.frame.close(canvas, remarks.into_iter().flatten())
    }

    /// The steps that join the dots that score higher than all cheaper ones.
    fn frontier(&self, plane: &Plane) -> Vec<Point> {
        let mut dots: Vec<&Dot> = self.dots.iter().collect();
        dots.sort_by(|a, b| a.x.total_cmp(&b.x).then(b.y.mean.total_cmp(&a.y.mean)));
        dots.dedup_by(|next, best| next.y.mean <= best.y.mean);
        let step = |pair: &[&Dot]| {
            let (from, to) = (pair[0], pair[1]);
            [(from.x, from.y.mean), (to.x, from.y.mean), (to.x, to.y.mean)]
        };
        dots.windows(2).flat_map(step).map(|(x, y)| plane.at(x, y)).collect()
    }

    fn is_crowded(&self) -> bool {
        self.dots.len() > MOST_INTERVALS
    }

    fn interval(&self, plane: &Plane, dot: &Dot) -> Option<[Point; 2]> {
        let (low, high) = dot.y.interval.filter(|_| !self.is_crowded())?;
        Some([plane.at(dot.x, low), plane.at(dot.x, high)])
    }

    /// The dots and lines, which labels must keep clear of.
    fn obstacles(&self, plane: &Plane) -> Vec<Rect> {
        let marker =
            |dot: &Dot| Rect::around(plane.at(dot.x, dot.y.mean), 2.0 * RADIUS, 2.0 * RADIUS);
        let mut lines: Vec<_> =
            self.frontier(plane).windows(2).map(|ends| [ends[0], ends[1]]).collect();
        lines.extend(self.dots.iter().filter_map(|dot| self.interval(plane, dot)));
        lines.extend(self.reference.as_ref().map(|reference| plane.level(reference.value)));
        let lines = lines.into_iter().map(|[from, to]| Rect::spanning(from, to));
        self.dots.iter().map(marker).chain(lines).collect()
    }

    fn draw_dots(&self, canvas: &mut Canvas, plane: &Plane) {
        canvas.line(self.frontier(plane), 0.7, NEUTRAL);
        for dot in &self.dots {
            if let Some(ends) = self.interval(plane, dot) {
                canvas.line(ends, 0.6, palette::series(dot.look));
            }
            frame::marker(canvas, plane.at(dot.x, dot.y.mean), RADIUS, dot.look);
        }
    }

    /// Names the dots if all names fit, else numbers them. Returns how many got neither.
    fn draw_labels(&self, canvas: &mut Canvas, plane: &Plane) -> usize {
        let name = |dot: &Dot| self.models.get(dot.model).cloned().unwrap_or_default();
        let mut labels = self.place_labels(plane, name);
        if labels.len() < self.dots.len() {
            labels = self.place_labels(plane, |dot| (dot.model + 1).to_string());
            self.draw_key(canvas);
        }
        for (text, area) in &labels {
            canvas.text(text, area.center(), TAG);
        }
        self.dots.len() - labels.len()
    }

    /// Finds a free spot beside each dot that has one, the highest dots first.
    fn place_labels(&self, plane: &Plane, label: impl Fn(&Dot) -> String) -> Vec<(String, Rect)> {
        let mut taken = self.obstacles(plane);
        let bounds = Rect { top: plane.area.top - 4.0, right: RIGHT, ..plane.area };
        let mut dots: Vec<&Dot> = self.dots.iter().collect();
        dots.sort_by(|a, b| b.y.mean.total_cmp(&a.y.mean));
        let mut labels = Vec::new();
        for dot in dots {
            let text = label(dot);
            let free =
                |spot: &Rect| bounds.contains(spot) && !taken.iter().any(|t| t.overlaps(spot));
            let width = font::width(&text, TAG.size) + 1.0;
            if let Some(spot) = spots_beside(plane.at(dot.x, dot.y.mean), width).find(free) {
                taken.push(spot);
                labels.push((text, spot));
            }
        }
        labels
    }

    /// Lists the models by number, in columns.
    fn draw_key(&self, canvas: &mut Canvas) {
        let indent = font::width(&self.models.len().to_string(), SMALL.size);
        let needed = font::widest(&self.models, SMALL.size) + indent + 12.0;
        let columns = (((RIGHT - LEFT) / needed) as usize).clamp(2, 5);
        let pitch = (RIGHT - LEFT) / columns as f64;
        let per_column = self.models.len().div_ceil(columns).max(1);
        let top = canvas.height + 5.0;
        for (column, models) in self.models.chunks(per_column).enumerate() {
            let (x, mut y) = (LEFT + column as f64 * pitch + indent, top);
            for (index, model) in models.iter().enumerate() {
                let number = (column * per_column + index + 1).to_string();
                let lines = font::wrap(model, SMALL.size, pitch - indent - 10.0, 3);
                let height = lines.len() as f64 * SMALL.line_height();
                let first_line = y + SMALL.line_height() / 2.0;
                canvas.text(&number, (x, first_line), SMALL.right_aligned());
                canvas.lines(&lines, (x + 4.0, y + height / 2.0), Style::new(SMALL.size, INK));
                y += height + 0.5;
            }
            canvas.height = canvas.height.max(y);
        }
    }
}

/// Where a label of `width` could stand by a dot, best first.
fn spots_beside((x, y): Point, width: f64) -> impl Iterator<Item = Rect> {
    let (across, up) = (RADIUS + 0.8 + width / 2.0, RADIUS + 0.8 + TAG.size / 2.0);
    let sides = [(1.0, 0.0), (-1.0, 0.0), (0.0, -1.0), (0.0, 1.0)];
    let corners = [(1.0, -0.7), (-1.0, -0.7), (1.0, 0.7), (-1.0, 0.7)];
    let spot = move |(dx, dy)| Rect::around((x + dx * across, y + dy * up), width, TAG.size + 0.5);
    sides.into_iter().chain(corners).map(spot)
}

//! Values against a cost, with the frontier of points that nothing cheaper beats.

use super::frame::{self, Frame, LABEL, LEFT, SMALL, Swatch, right};
use super::plane::{PLANE_LEFT, Plane, TICKS_HEIGHT};
use super::scale::{NumberScale, PercentScale};
use super::{Reference, Series, Value};
use crate::draw::canvas::{Canvas, Point, Rect, Style};
use crate::draw::font;
use crate::draw::palette::{self, INK, NEUTRAL};

const RADIUS: f64 = 2.4;
/// How far a label may pass the plane's right edge.
const OVERHANG: f64 = 8.0;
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
        self.frame.fit(|canvas| self.draw_on(canvas))
    }

    fn draw_on(&self, mut canvas: Canvas) -> Canvas {
        frame::legend(&mut canvas, &self.series, Swatch::Marker, self.reference.as_ref());
        let crowded = self.is_crowded();
        let uppers = self.dots.iter().map(|dot| dot.y.upper());
        let height = (canvas.stretch * if crowded { 330.0 } else { 210.0 }).max(100.0);
        let plane = Plane {
            area: Rect::new(
                (PLANE_LEFT, canvas.height + 3.0),
                right(&canvas) - OVERHANG - PLANE_LEFT,
                height,
            ),
            x: NumberScale::logarithmic(self.dots.iter().map(|dot| dot.x)),
            y: PercentScale::covering(uppers.chain(self.reference.as_ref().map(|r| r.value))),
        };
        plane.draw_axes(&mut canvas, true, self.reference.as_ref());
        self.draw_dots(&mut canvas, &plane);
        let (x, y) = plane.area.center();
        canvas.text(&self.y_axis, (LEFT + 4.0, y), LABEL.upright());
        canvas.height = plane.area.bottom + TICKS_HEIGHT;
        frame::axis_title(&mut canvas, &self.x_axis, x);

        let unlabelled = if crowded {
            self.number_frontier(&mut canvas, &plane)
        } else {
            self.draw_labels(&mut canvas, &plane)
        };
        let no_room = format!("Points with no room for their number: {unlabelled}.");
        let stepped = !self.frontier(&plane).is_empty();
        let remarks = [
            stepped.then_some("The grey steps join the points that nothing cheaper beats."),
            Some(if crowded {
                "Only those are numbered."
            } else {
                "Vertical lines are 95% intervals."
            }),
            (unlabelled > 0).then_some(no_room.as_str()),
        ];
        self.frame.close(canvas, remarks.into_iter().flatten())
    }

    /// The dots that score higher than all cheaper ones, cheapest first.
    fn best(&self) -> Vec<&Dot> {
        let mut dots: Vec<&Dot> = self.dots.iter().collect();
        dots.sort_by(|a, b| a.x.total_cmp(&b.x).then(b.y.mean.total_cmp(&a.y.mean)));
        dots.dedup_by(|next, best| next.y.mean <= best.y.mean);
        dots
    }

    /// The steps that join them.
    fn frontier(&self, plane: &Plane) -> Vec<Point> {
        let step = |pair: &[&Dot]| {
            let (from, to) = (pair[0], pair[1]);
            [(from.x, from.y.mean), (to.x, from.y.mean), (to.x, to.y.mean)]
        };
        self.best().windows(2).flat_map(step).map(|(x, y)| plane.at(x, y)).collect()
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
        let best = self.best();
        for dot in &self.dots {
            if let Some(ends) = self.interval(plane, dot) {
                canvas.line(ends, 0.6, palette::series(dot.look));
            }
            let is_minor = self.is_crowded() && !best.iter().any(|it| std::ptr::eq(*it, dot));
            let (at, radius) =
                (plane.at(dot.x, dot.y.mean), if is_minor { 0.6 * RADIUS } else { RADIUS });
            frame::marker(canvas, at, radius, dot.look);
            canvas.spots.push((Rect::around(at, 2.6 * radius, 2.6 * radius), dot.y));
        }
    }

    fn full_name(&self, dot: &Dot) -> String {
        let model = self.models.get(dot.model).cloned().unwrap_or_default();
        match self.series.iter().find(|it| it.look == dot.look) {
            Some(mode) if self.series.len() > 1 => {
                format!("{model} ({})", mode.name).replace(") (", ", ")
            }
            _ => model,
        }
    }

    /// For so many dots that labels would bury them. Above and to the left of the frontier there is
    /// always room. Returns how many got no number.
    fn number_frontier(&self, canvas: &mut Canvas, plane: &Plane) -> usize {
        let (best, mut taken) = (self.best(), Vec::<Rect>::new());
        for (dot, number) in best.iter().zip(1..) {
            let ((x, y), text) = (plane.at(dot.x, dot.y.mean), number.to_string());
            let width = font::width(&text, TAG.size) + 1.0;
            let spot = |step: u8| {
                Rect::around(
                    (x - RADIUS - (0.5 + f64::from(step)) * (width + 1.0), y - RADIUS - 2.5),
                    width,
                    TAG.size,
                )
            };
            if let Some(spot) =
                (0..3).map(spot).find(|spot| !taken.iter().any(|it| it.overlaps(spot)))
            {
                canvas.text(&text, spot.center(), TAG);
                taken.push(spot);
            }
        }
        let named = |dot: &&Dot| format!("{}: {:.1}", self.full_name(dot), 100.0 * dot.y.mean);
        draw_key(canvas, &Vec::from_iter(best.iter().map(named)));
        best.len() - taken.len()
    }

    /// Names the dots if all names fit, else only the frontier's, and numbers the rest. Returns how
    /// many got neither.
    fn draw_labels(&self, canvas: &mut Canvas, plane: &Plane) -> usize {
        let model = |dot: &Dot| self.models.get(dot.model).cloned().unwrap_or_default();
        let number = |dot: &Dot| (dot.model + 1).to_string();
        let mut labels = self.place_labels(plane, |dot| vec![model(dot)]);
        if labels.len() < self.dots.len() {
            let best = self.best();
            let is_best = |dot: &Dot| best.iter().any(|it| std::ptr::eq(*it, dot));
            labels = self.place_labels(plane, |dot| {
                is_best(dot).then(|| model(dot)).into_iter().chain([number(dot)]).collect()
            });
            let in_full = |dot: &&Dot| self.full_name(dot);
            let frontier = format!(
                "The frontier, cheapest first: {}.",
                Vec::from_iter(best.iter().map(in_full)).join(", ")
            );
            canvas.height += 4.0;
            frame::paragraph(canvas, &frontier, Style::new(SMALL.size, INK), 12);
            draw_key(canvas, &self.models);
        }
        for (text, area) in &labels {
            canvas.text(text, area.center(), TAG);
        }
        self.dots.len() - labels.len()
    }

    /// Gives each dot the first of its `texts` that has a free spot beside it. The frontier
    /// chooses first, and then the highest.
    fn place_labels(
        &self,
        plane: &Plane,
        texts: impl Fn(&Dot) -> Vec<String>,
    ) -> Vec<(String, Rect)> {
        let mut taken = self.obstacles(plane);
        let bounds =
            Rect { top: plane.area.top - 4.0, right: plane.area.right + OVERHANG, ..plane.area };
        let (mut dots, best) = (Vec::from_iter(&self.dots), self.best());
        dots.sort_by(|a, b| b.y.mean.total_cmp(&a.y.mean));
        dots.sort_by_key(|dot| !best.iter().any(|it| std::ptr::eq(*it, *dot)));
        let mut labels = Vec::new();
        for dot in dots {
            let free =
                |spot: &Rect| bounds.contains(spot) && !taken.iter().any(|t| t.overlaps(spot));
            let placed = texts(dot).into_iter().find_map(|text| {
                let width = font::width(&text, TAG.size) + 1.0;
                Some((text, spots_beside(plane.at(dot.x, dot.y.mean), width).find(free)?))
            });
            taken.extend(placed.as_ref().map(|(_, spot)| *spot));
            labels.extend(placed);
        }
        labels
    }
}

/// Lists the names by number, in columns.
fn draw_key(canvas: &mut Canvas, names: &[String]) {
    let indent = font::width(&names.len().to_string(), SMALL.size);
    let needed = font::widest(names, SMALL.size) + indent + 12.0;
    let columns = (((right(canvas) - LEFT) / needed) as usize).clamp(2, 8);
    let pitch = (right(canvas) - LEFT) / columns as f64;
    let per_column = names.len().div_ceil(columns).max(1);
    let top = canvas.height + 5.0;
    for (column, models) in names.chunks(per_column).enumerate() {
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

/// Where a label of `width` could stand by a dot, best first.
fn spots_beside((x, y): Point, width: f64) -> impl Iterator<Item = Rect> {
    let (across, up) = (RADIUS + 0.8 + width / 2.0, RADIUS + 0.8 + TAG.size / 2.0);
    let sides = [(1.0, 0.0), (-1.0, 0.0), (0.0, -1.0), (0.0, 1.0)];
    let corners = [(1.0, -0.7), (-1.0, -0.7), (1.0, 0.7), (-1.0, 0.7)];
    let spot = move |(dx, dy)| Rect::around((x + dx * across, y + dy * up), width, TAG.size + 0.5);
    sides.into_iter().chain(corners).map(spot)
}

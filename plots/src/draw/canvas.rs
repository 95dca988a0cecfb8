//! A list of shapes, measured in points, that becomes an SVG through plotters.
//!
//! Shapes are kept until the end because a figure's height is known only once it is laid out.

use plotters::drawing::DrawingAreaErrorKind;
use plotters::prelude::{
    Color as _, DrawingArea, FontTransform, IntoDrawingArea, IntoFont, PathElement, Polygon,
    Rectangle, SVGBackend,
};
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::font;
use super::palette::{self, Color};
use crate::charts::Value;

/// plotters draws on whole coordinates, so a point is cut into this many.
const STEPS: f64 = 10.0;

/// plotters divides a font's size by this before it writes it.
const PLOTTERS_FONT_SCALE: f64 = 1.24;

pub type Point = (f64, f64);
pub type DrawError = DrawingAreaErrorKind<std::io::Error>;

#[derive(Clone, Copy, Debug)]
pub struct Rect {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl Rect {
    pub fn new((left, top): Point, width: f64, height: f64) -> Self {
        Self { left, top, right: left + width, bottom: top + height }
    }

    pub fn around((x, y): Point, width: f64, height: f64) -> Self {
        Self::new((x - width / 2.0, y - height / 2.0), width, height)
    }

    pub fn spanning(a: Point, b: Point) -> Self {
        Self { left: a.0.min(b.0), top: a.1.min(b.1), right: a.0.max(b.0), bottom: a.1.max(b.1) }
    }

    pub fn center(&self) -> Point {
        ((self.left + self.right) / 2.0, (self.top + self.bottom) / 2.0)
    }

    pub fn overlaps(&self, other: &Rect) -> bool {
        self.left < other.right
            && other.left < self.right
            && self.top < other.bottom
            && other.top < self.bottom
    }

    pub fn contains(&self, other: &Rect) -> bool {
        self.left <= other.left
            && other.right <= self.right
            && self.top <= other.top
            && other.bottom <= self.bottom
    }
}

#[derive(Clone, Copy)]
enum Turn {
    Level,
    Upright,
    Slanted,
}

/// How a line of text is set. Its position is always the middle of its height.
#[derive(Clone, Copy)]
pub struct Style {
    pub size: f64,
    color: Color,
    anchor: HPos,
    turn: Turn,
}

impl Style {
    pub const fn new(size: f64, color: Color) -> Self {
        Self { size, color, anchor: HPos::Left, turn: Turn::Level }
    }

    pub const fn centered(self) -> Self {
        Self { anchor: HPos::Center, ..self }
    }

    pub const fn right_aligned(self) -> Self {
        Self { anchor: HPos::Right, ..self }
    }

    /// Centred, and read from the bottom up.
    pub const fn upright(self) -> Self {
        Self { turn: Turn::Upright, ..self.centered() }
    }

    /// Rises at 45 degrees, and ends at its position.
    pub const fn slanted(self) -> Self {
        Self { turn: Turn::Slanted, ..self.right_aligned() }
    }

    pub fn line_height(&self) -> f64 {
        self.size * 1.2
    }
}

enum Shape {
    Rect(Rect, Color),
    Polygon(Vec<Point>, Color),
    Line(Vec<Point>, f64, Color),
    Text(String, Point, Style),
}

pub struct Canvas {
    shapes: Vec<Shape>,
    /// Where each value is drawn, so that the page can answer to a pointer.
    pub spots: Vec<(Rect, Value)>,
    pub width: f64,
    /// What a chart multiplies its usual height by.
    pub stretch: f64,
    /// Below 1 for a figure that is laid out larger than it is printed.
    pub scale: f64,
    /// The height used so far: the next part of the figure starts here.
    pub height: f64,
}

impl Canvas {
    pub fn new(width: f64, stretch: f64) -> Self {
        Self { shapes: Vec::new(), spots: Vec::new(), width, stretch, scale: 1.0, height: 0.0 }
    }

    pub fn rect(&mut self, rect: Rect, color: Color) {
        self.shapes.push(Shape::Rect(rect, color));
    }

    pub fn polygon(&mut self, corners: Vec<Point>, color: Color) {
        self.shapes.push(Shape::Polygon(corners, color));
    }

    pub fn line(&mut self, points: impl Into<Vec<Point>>, thickness: f64, color: Color) {
        let points = points.into();
        if points.len() > 1 {
            self.shapes.push(Shape::Line(points, thickness, color));
        }
    }

    pub fn dashed_line(&mut self, from: Point, to: Point, color: Color) {
        let dashes = ((to.0 - from.0).hypot(to.1 - from.1) / 5.0).round().max(1.0);
        let along = |dash: f64| {
            let share = dash / (dashes - 0.4);
            (from.0 + (to.0 - from.0) * share, from.1 + (to.1 - from.1) * share)
        };
        for dash in (0..dashes as u32).map(f64::from) {
            self.line([along(dash), along(dash + 0.6)], 0.7, color);
        }
    }

    pub fn text(&mut self, text: &str, at: Point, style: Style) {
        self.shapes.push(Shape::Text(text.chars().map(font::printable).collect(), at, style));
    }

    /// Sets `lines` one under the other, with the middle of the block at `y`.
    pub fn lines(&mut self, lines: &[String], (x, y): Point, style: Style) {
        let first = y - (lines.len() as f64 - 1.0) * style.line_height() / 2.0;
        for (index, line) in lines.iter().enumerate() {
            self.text(line, (x, first + index as f64 * style.line_height()), style);
        }
    }

    pub fn to_svg(&self) -> Result<String, DrawError> {
        let size = ((self.width * STEPS).round() as u32, (self.height * STEPS).round() as u32);
        let mut svg = String::new();
        {
            let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
            area.fill(&palette::PAPER)?;
            self.shapes.iter().try_for_each(|shape| shape.draw(&area))?;
            area.present()?;
        }
        // The view box stays in steps; the outer size is given as it is to be printed.
        let in_steps = format!(r#"width="{}" height="{}""#, size.0, size.1);
        let [width, height] = [self.width, self.height].map(|it| (it * self.scale).round());
        let svg = svg.replacen(&in_steps, &format!(r#"width="{width}pt" height="{height}pt""#), 1);
        // plotters turns text only by right angles. Text itself can hold no bare quote.
        Ok(svg.replace(r#"transform="rotate(90,"#, r#"transform="rotate(-45,"#))
    }
}

impl Shape {
    fn draw(
        &self,
        area: &DrawingArea<SVGBackend, plotters::coord::Shift>,
    ) -> Result<(), DrawError> {
        let step = |(x, y): Point| ((x * STEPS).round() as i32, (y * STEPS).round() as i32);
        let path = |points: &[Point]| points.iter().copied().map(step).collect::<Vec<_>>();
        match self {
            Self::Rect(rect, color) => {
                let corners = [step((rect.left, rect.top)), step((rect.right, rect.bottom))];
                area.draw(&Rectangle::new(corners, color.filled()))
            }
            Self::Polygon(corners, color) => area.draw(&Polygon::new(path(corners), color)),
            Self::Line(points, thickness, color) => {
                let stroke = color.stroke_width((thickness * STEPS).round() as u32);
                area.draw(&PathElement::new(path(points), stroke))
            }
            Self::Text(text, at, style) => {
                let turn = match style.turn {
                    Turn::Level => FontTransform::None,
                    Turn::Upright => FontTransform::Rotate270,
                    Turn::Slanted => FontTransform::Rotate90,
                };
                let size = style.size * STEPS * PLOTTERS_FONT_SCALE;
                let font = (font::FAMILY, size).into_font().transform(turn);
                let set = font.color(&style.color).pos(Pos::new(style.anchor, VPos::Center));
                area.draw_text(text, &set, step(*at))
            }
        }
    }
}

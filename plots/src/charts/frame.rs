//! What surrounds every chart: the title and legend above, and the notes below.

use std::f64::consts::TAU;

use super::{Reference, Series};
use crate::FigureStyle;
use crate::draw::canvas::{Canvas, Point, Rect, Style};
use crate::draw::font;
use crate::draw::palette::{self, INK, MUTED};

pub(super) const LEFT: f64 = 6.0;
/// The text of a paper's page: 6.5 inches.
const USUAL_WIDTH: f64 = 468.0;
const POINTS_PER_INCH: f64 = 72.0;
/// How far a chart's usual height is squeezed or stretched to fit a size.
const STRETCH: (f64, f64) = (0.25, 8.0);

pub(super) const LABEL: Style = Style::new(7.0, INK);
pub(super) const SMALL: Style = Style::new(6.5, MUTED);
pub(super) const LEFT_OUT: &str = "In brackets: units that were too long, failed or did not run.";

const TITLE: Style = Style::new(10.0, INK);

/// The words around a chart.
pub struct Frame {
    pub title: String,
    /// Sentences for the foot of the figure.
    pub notes: Vec<String>,
    pub style: FigureStyle,
}

pub(super) fn right(canvas: &Canvas) -> f64 {
    canvas.width - LEFT
}

impl Frame {
    /// Has `draw` go on from a canvas that holds the title, as often as it takes to fill the wanted size.
    pub(super) fn fit(&self, draw: impl Fn(Canvas) -> Canvas) -> Canvas {
        let attempt = |width, stretch| draw(self.open(width, stretch));
        let Some((width, height)) =
            self.style.inches.map(|(x, y)| (x * POINTS_PER_INCH, y * POINTS_PER_INCH))
        else {
            let mut canvas = attempt(USUAL_WIDTH, 1.0);
            canvas.height = canvas.height.ceil();
            return canvas;
        };
        // What does not fit is laid out larger, and printed smaller.
        let zooms = (0..60)
            .map(|step| 1.05_f64.powi(step))
            .skip_while(|zoom| width * zoom < USUAL_WIDTH / 2.0);
        let zoom =
            zooms.clone().find(|zoom| attempt(width * zoom, STRETCH.0).height <= height * zoom);
        let (zoom, (mut fits, mut overflows)) = (zoom.or(zooms.last()).unwrap_or(1.0), STRETCH);
        for _ in 0..12 {
            let middle = (fits + overflows) / 2.0;
            *if attempt(width * zoom, middle).height <= height * zoom {
                &mut fits
            } else {
                &mut overflows
            } = middle;
        }
        let mut canvas = attempt(width * zoom, fits);
        (canvas.height, canvas.scale) = (canvas.height.max(height * zoom), 1.0 / zoom);
        canvas
    }

    fn open(&self, width: f64, stretch: f64) -> Canvas {
        let mut canvas = Canvas::new(width, stretch);
        canvas.height = LEFT;
        if !self.style.no_titles {
            paragraph(&mut canvas, &self.title, TITLE, 3);
            canvas.height += 4.0;
        }
        canvas
    }

    /// Ends the figure with its notes, then those that its chart adds.
    pub(super) fn close<'a>(
        &'a self,
        mut canvas: Canvas,
        remarks: impl IntoIterator<Item = &'a str>,
    ) -> Canvas {
        let notes: Vec<&str> = self.notes.iter().map(String::as_str).chain(remarks).collect();
        if !notes.is_empty() && !self.style.no_footnotes {
            canvas.height += 4.0;
            paragraph(&mut canvas, &notes.join(" "), SMALL, 12);
        }
        canvas.height += LEFT;
        canvas
    }
}

pub(super) fn paragraph(canvas: &mut Canvas, text: &str, style: Style, most_lines: usize) {
    let lines = font::wrap(text, style.size, right(canvas) - LEFT, most_lines);
    let height = lines.len() as f64 * style.line_height();
    canvas.lines(&lines, (LEFT, canvas.height + height / 2.0), style);
    canvas.height += height;
}

/// Writes an axis's title under what is drawn, centred on `x`.
pub(super) fn axis_title(canvas: &mut Canvas, title: &str, x: f64) {
    let lines = font::wrap(title, LABEL.size, 2.0 * (right(canvas) - x).min(x - LEFT), 2);
    let height = lines.len() as f64 * LABEL.line_height();
    canvas.lines(&lines, (x, canvas.height + height / 2.0), LABEL.centered());
    canvas.height += height;
}

/// How the legend shows a series.
#[derive(Clone, Copy)]
pub(super) enum Swatch {
    Bar,
    Marker,
}

/// Lists the series and the reference line, on as many lines as they need.
pub(super) fn legend(
    canvas: &mut Canvas,
    series: &[Series],
    swatch: Swatch,
    reference: Option<&Reference>,
) {
    let mut x = LEFT;
    let mut place = |canvas: &mut Canvas, name: &str, key_width: f64| -> Point {
        let name = font::wrap(name, LABEL.size, canvas.width / 2.0, 1).concat();
        let width = key_width + 3.0 + font::width(&name, LABEL.size);
        if x + width > right(canvas) {
            x = LEFT;
            canvas.height += 10.0;
        }
        let at = (x, canvas.height + 5.0);
        canvas.text(&name, (x + key_width + 3.0, at.1), LABEL);
        x += width + 10.0;
        at
    };
    for Series { name, look } in series {
        let (x, y) = place(canvas, name, 7.0);
        match swatch {
            Swatch::Bar => {
                canvas.rect(Rect::around((x + 3.5, y), 7.0, 7.0), palette::series(*look))
            }
            Swatch::Marker => marker(canvas, (x + 3.5, y), 2.8, *look),
        }
    }
    if let Some(Reference { name, value }) = reference {
        let percent = (value * 1000.0).round() / 10.0;
        let (x, y) = place(canvas, &format!("{name} ({percent}%)"), 13.0);
        canvas.dashed_line((x, y), (x + 13.0, y), INK);
    }
    if !series.is_empty() || reference.is_some() {
        canvas.height += 14.0;
    }
}

/// A point of a series. Shapes differ as well as colours, for greyscale print.
pub(super) fn marker(canvas: &mut Canvas, (x, y): Point, radius: f64, look: usize) {
    // A disc, a square, a triangle, a diamond and a triangle on its tip: corners, turn, reach.
    const SHAPES: [(u32, f64, f64); 5] =
        [(16, 0.0, 1.0), (4, 0.125, 1.25), (3, 0.0, 1.35), (4, 0.0, 1.25), (3, 0.5, 1.35)];
    let (corners, turn, reach) = SHAPES[look % SHAPES.len()];
    let corner = |index: u32| {
        let (sin, cos) = ((f64::from(index) / f64::from(corners) + turn) * TAU).sin_cos();
        (x + radius * reach * sin, y - radius * reach * cos)
    };
    canvas.polygon((0..corners).map(corner).collect(), palette::series(look));
}

//! The kinds of chart. Each takes plain labels and numbers, and lays itself out on a canvas.

pub mod bars;
mod columns;
pub mod frame;
pub mod heat_map;
pub mod lines;
mod model_rows;
mod plane;
pub mod scale;
pub mod scatter;

use crate::draw::palette::Color;

/// A mean on the scale of 0 to 1, which charts show as a percentage.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    /// The place in the summary of the cell that it is of.
    pub cell: usize,
    pub mean: f64,
    pub interval: Option<(f64, f64)>,
}

impl Value {
    fn upper(&self) -> f64 {
        self.interval.map_or(self.mean, |(_, high)| high.max(self.mean))
    }
}

/// What a chart shows of one cell. Without a value it is a gap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    pub value: Option<Value>,
    /// Planned units for which the model gave no reply.
    pub left_out: u64,
}

impl Entry {
    fn label(&self) -> String {
        let value =
            self.value.map_or("–".to_owned(), |value| format!("{:.1}", value.mean * 100.0));
        if self.left_out == 0 { value } else { format!("{value} ({})", self.left_out) }
    }
}

/// One model's line in a bar chart or heat map.
#[derive(Clone, Debug)]
pub struct ModelRow {
    pub name: String,
    pub family: String,
    /// Replaces the colour of the series.
    pub color: Option<Color>,
    pub entries: Vec<Entry>,
}

/// The bars, points or lines that share a colour.
#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    /// Picks the colour and the marker, so that a context mode looks alike in every figure.
    pub look: usize,
}

/// A dashed line at a value to compare with, such as chance.
#[derive(Clone, Debug)]
pub struct Reference {
    pub name: String,
    pub value: f64,
}

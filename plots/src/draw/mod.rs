//! Shapes, text and colour, and their way into SVG, PNG and PDF. Knows nothing of results.

pub mod canvas;
pub mod encode;
pub mod font;
pub mod palette;

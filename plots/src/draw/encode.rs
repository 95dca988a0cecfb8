//! An SVG as PNG and PDF. It is parsed, and its text shaped, once for both.

use std::sync::{Arc, LazyLock};

use krilla::page::PageSettings;
use krilla_svg::{SurfaceExt, SvgSettings};
use resvg::tiny_skia::{Pixmap, Transform};
use resvg::usvg::{self, fontdb};

use super::font;

const POINTS_PER_INCH: f32 = 72.0;
const PNG_DPI: f32 = 200.0;

/// A figure of hundreds of models gets a coarser PNG rather than gigabytes of memory.
const MOST_PIXELS: f32 = 8e6;

/// Only the bundled font, so that a figure looks the same on every machine.
static FONTS: LazyLock<Arc<fontdb::Database>> = LazyLock::new(|| {
    let mut fonts = fontdb::Database::new();
    fonts.load_font_source(fontdb::Source::Binary(Arc::new(font::DATA)));
    Arc::new(fonts)
});

#[derive(Debug, thiserror::Error)]
pub enum EncodeError {
    #[error("its SVG does not parse: {0}")]
    Svg(#[from] usvg::Error),
    #[error("it has no area")]
    Empty,
    #[error("PNG encoding failed: {0}")]
    Png(#[from] png::EncodingError),
    #[error("PDF encoding failed: {0}")]
    Pdf(#[from] krilla::error::KrillaError),
}

/// A parsed SVG, measured in points.
pub struct Picture(usvg::Tree);

impl Picture {
    pub fn parse(svg: &str) -> Result<Self, EncodeError> {
        let options =
            usvg::Options { dpi: POINTS_PER_INCH, fontdb: FONTS.clone(), ..Default::default() };
        Ok(Self(usvg::Tree::from_str(svg, &options)?))
    }

    pub fn to_png(&self) -> Result<Vec<u8>, EncodeError> {
        let (width, height) = (self.0.size().width(), self.0.size().height());
        let scale = (PNG_DPI / POINTS_PER_INCH).min((MOST_PIXELS / (width * height)).sqrt());
        // Rounded down, so that the white background covers every pixel.
        let mut pixmap = Pixmap::new((width * scale) as u32, (height * scale) as u32)
            .ok_or(EncodeError::Empty)?;
        resvg::render(&self.0, Transform::from_scale(scale, scale), &mut pixmap.as_mut());

        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, pixmap.width(), pixmap.height());
        // Opaque pixels are the same premultiplied or not, so they need no conversion.
        encoder.set_color(png::ColorType::Rgba);
        encoder.set_compression(png::Compression::Fast);
        encoder.set_filter(png::Filter::Paeth);
        let per_meter = (scale * POINTS_PER_INCH / 0.0254).round() as u32;
        let density =
            png::PixelDimensions { xppu: per_meter, yppu: per_meter, unit: png::Unit::Meter };
        encoder.set_pixel_dims(Some(density));
        let mut writer = encoder.write_header()?;
        writer.write_image_data(pixmap.data())?;
        writer.finish()?;
        Ok(bytes)
    }

    pub fn to_pdf(&self) -> Result<Vec<u8>, EncodeError> {
        let size = krilla::geom::Size::from_wh(self.0.size().width(), self.0.size().height())
            .ok_or(EncodeError::Empty)?;
        let mut document = krilla::Document::new();
        let mut page = document.start_page_with(PageSettings::new(size));
        let mut surface = page.surface();
        surface.draw_svg(&self.0, size, SvgSettings::default());
        surface.finish();
        page.finish();
        Ok(document.finish()?)
    }
}

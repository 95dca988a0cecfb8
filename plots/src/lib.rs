//! Figures and the HTML report of an output folder.
//!
//! `figures` decides what to show of a summary, `charts` lays it out, and `draw` turns that into
//! files. No benchmark is named here: a dataset's view says which further figures it wants.

mod charts;
mod draw;
mod error;
mod figures;
mod folder;
mod report;

use std::path::{Path, PathBuf};

use evalsweep_results::{AtomicFile, Summary};

use draw::encode::Picture;
pub use error::PlotError;
use folder::PlotFolder;
use report::Illustration;
pub use report::{item_json, live_page};

pub const PLOTS_DIR: &str = "plots";
pub const REPORT_HTML: &str = "report.html";

/// Text is hard to read in a figure that is printed at less than this share of its layout.
const LEGIBLE_SCALE: f64 = 0.85;

#[derive(Debug, Clone, Copy, Default)]
pub struct FigureStyle {
    /// Width and height. Without them a figure is as wide as a page's text, and as tall as it needs.
    pub inches: Option<(f64, f64)>,
    pub no_titles: bool,
    pub no_footnotes: bool,
}

/// The files to point a user to.
#[derive(Debug, Clone)]
pub struct Rendered {
    /// The PNG of the main chart of each dataset that has a score.
    pub charts: Vec<PathBuf>,
    pub report: PathBuf,
    /// The figures whose text had to be made small to fit the wanted size.
    pub shrunk: Vec<String>,
}

/// Writes `plots/` and `report.html` into `dir`, the output folder that `summary` describes.
///
/// Each file is replaced atomically. Figures of an earlier call that no longer apply are removed.
pub fn render(dir: &Path, summary: &Summary, style: FigureStyle) -> Result<Rendered, PlotError> {
    let mut folder = PlotFolder::open(dir.join(PLOTS_DIR))?;
    let (mut charts, mut illustrations, mut shrunk) = (Vec::new(), Vec::new(), Vec::new());
    for dataset in &summary.info.datasets {
        for figure in figures::of_dataset(summary, dataset, style) {
            let stem = folder.claim(&dataset.name, &figure.kind);
            let svg = figure.canvas.to_svg().map_err(PlotError::drawing(&stem))?;
            let png = write_figure(&folder, &stem, &svg)?;
            charts.extend((figure.kind == figures::MAIN).then_some(png));
            shrunk.extend((figure.canvas.scale < LEGIBLE_SCALE).then(|| stem.clone()));
            illustrations.push(Illustration::new(&dataset.name, &figure, stem, &svg));
        }
    }
    folder.remove_stale()?;

    let page = report::page(dir, summary, &illustrations)?;
    let report = AtomicFile::write(dir, REPORT_HTML, page.as_bytes())?;
    Ok(Rendered { charts, report, shrunk })
}

/// What [`live_page`] reads first, as JSON: all that the report holds but its items.
pub fn live_data(summary: &Summary) -> Result<String, PlotError> {
    let mut illustrations = Vec::new();
    for dataset in &summary.info.datasets {
        for figure in figures::of_dataset(summary, dataset, FigureStyle::default()) {
            let stem = folder::stem(&dataset.name, &figure.kind);
            let svg = figure.canvas.to_svg().map_err(PlotError::drawing(&stem))?;
            illustrations.push(Illustration::new(&dataset.name, &figure, stem, &svg));
        }
    }
    report::live_data(summary, &illustrations)
}

/// Writes a figure in all formats, and returns the path of its PNG.
fn write_figure(folder: &PlotFolder, stem: &str, svg: &str) -> Result<PathBuf, PlotError> {
    let picture = Picture::parse(svg).map_err(PlotError::drawing(stem))?;
    folder.write(stem, "svg", svg.as_bytes())?;
    folder.write(stem, "pdf", &picture.to_pdf().map_err(PlotError::drawing(stem))?)?;
    folder.write(stem, "png", &picture.to_png().map_err(PlotError::drawing(stem))?)
}

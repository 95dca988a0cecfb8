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
use figures::Figure;
use folder::PlotFolder;
use report::Illustration;

pub const PLOTS_DIR: &str = "plots";
pub const REPORT_HTML: &str = "report.html";

/// The files to point a user to.
#[derive(Debug, Clone)]
pub struct Rendered {
    /// The PNG of the main chart of each dataset that has a score.
    pub charts: Vec<PathBuf>,
    pub report: PathBuf,
}

/// Writes `plots/` and `report.html` into `dir`, the output folder that `summary` describes.
///
/// Each file is replaced atomically. Figures of an earlier call that no longer apply are removed.
pub fn render(dir: &Path, summary: &Summary) -> Result<Rendered, PlotError> {
    let mut folder = PlotFolder::open(dir.join(PLOTS_DIR))?;
    let mut charts = Vec::new();
    let mut illustrations = Vec::new();
    for dataset in &summary.info.datasets {
        for figure in figures::of_dataset(summary, dataset) {
            let stem = folder.claim(&dataset.name, &figure.kind);
            let (svg, png) = write_figure(&folder, &stem, &figure)?;
            if figure.kind == figures::MAIN {
                charts.push(png);
            }
            illustrations.push(Illustration::new(&dataset.name, figure.subject, stem, &svg));
        }
    }
    folder.remove_stale()?;

    let page = report::page(dir, summary, &illustrations)?;
    let report = AtomicFile::write(dir, REPORT_HTML, page.as_bytes())?;
    Ok(Rendered { charts, report })
}

/// Writes a figure in all formats. Returns its SVG and the path of its PNG.
fn write_figure(
    folder: &PlotFolder,
    stem: &str,
    figure: &Figure,
) -> Result<(String, PathBuf), PlotError> {
    let svg = figure.canvas.to_svg().map_err(PlotError::drawing(stem))?;
    let picture = Picture::parse(&svg).map_err(PlotError::drawing(stem))?;
    folder.write(stem, "svg", svg.as_bytes())?;
    folder.write(stem, "pdf", &picture.to_pdf().map_err(PlotError::drawing(stem))?)?;
    let png = folder.write(stem, "png", &picture.to_png().map_err(PlotError::drawing(stem))?)?;
    Ok((svg, png))
}

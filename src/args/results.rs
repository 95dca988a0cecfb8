//! Arguments of the commands that read an output folder.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use evalsweep_results::{Alternative, Axis, SweptValue};

const PAPER: &str = "For a paper";

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Markdown,
    Latex,
    Parquet,
    Original,
}

#[derive(Args)]
pub struct ReportArgs {
    /// Output folders, or the original tools' result files
    #[arg(required = true, value_name = "DIR")]
    pub inputs: Vec<PathBuf>,
    /// Where to write [default: the folder itself, if there is one]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Further files to write
    #[arg(long, ignore_case = true, num_args = 1.., value_delimiter = ',')]
    pub format: Vec<Format>,
    /// Show only these models, in this order. The result files keep all
    #[arg(long, num_args = 1.., value_name = "NAME", help_heading = PAPER)]
    pub models: Vec<String>,
    /// Show only these context modes, in this order
    #[arg(long, num_args = 1.., value_name = "MODE", help_heading = PAPER)]
    pub context_modes: Vec<String>,
    /// Show only these datasets, in this order
    #[arg(long, num_args = 1.., value_name = "NAME", help_heading = PAPER)]
    pub datasets: Vec<String>,
    /// Show only the cells with this swept value or label. Repeat the flag for several
    #[arg(long = "where", value_name = "NAME=VALUE", help_heading = PAPER)]
    pub swept: Vec<SweptValue>,
    /// Print a context mode or a dataset under another name. Repeat the flag for several
    #[arg(long, value_parser = display_name, value_name = "NAME=TEXT", help_heading = PAPER)]
    pub display_name: Vec<(String, String)>,
    /// The size of every figure in inches, as in 10x4
    #[arg(long, value_parser = inches, value_name = "WxH", help_heading = PAPER)]
    pub figure_size: Option<(f64, f64)>,
    /// Draw figures without titles
    #[arg(long, help_heading = PAPER)]
    pub no_titles: bool,
    /// Draw figures without footnotes
    #[arg(long, help_heading = PAPER)]
    pub no_footnotes: bool,
}

fn display_name(text: &str) -> Result<(String, String), &'static str> {
    let (name, printed) =
        text.split_once('=').ok_or("write NAME=TEXT, as in 'raw=Full context'")?;
    Ok((name.to_owned(), printed.to_owned()))
}

fn inches(text: &str) -> Result<(f64, f64), String> {
    let side = |text: &str| text.trim().parse().ok().filter(|inches| (1.0..=40.0).contains(inches));
    let size =
        text.split_once(['x', 'X', '×']).and_then(|(width, height)| side(width).zip(side(height)));
    size.ok_or("write WIDTHxHEIGHT, each from 1 to 40 inches, as in 10x4".to_owned())
}

#[derive(Args)]
pub struct CompareArgs {
    /// An output folder
    pub dir: PathBuf,
    /// A model, context mode or dataset, or a swept value or label as NAME=VALUE
    #[arg(value_name = "A")]
    pub first: String,
    /// Another of the same kind
    #[arg(value_name = "B")]
    pub second: String,
    /// What A and B are, if their names could be two things: model, mode or dataset
    #[arg(long, value_name = "KIND")]
    pub by: Option<Axis>,
    /// Compare on this dataset only
    #[arg(long, value_name = "NAME")]
    pub dataset: Option<String>,
    /// Compare for this model only
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// Compare in this context mode only
    #[arg(long, value_name = "MODE")]
    pub context_mode: Option<String>,
    /// Compare only at these swept values or labels
    #[arg(long, value_name = "NAME=VALUE")]
    pub sweep: Vec<SweptValue>,
    /// What the tests across models look for: two-sided, greater or less
    #[arg(long, default_value = "two-sided", value_name = "SIDE")]
    pub alternative: Alternative,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// The first unit that fits all the flags is shown.
#[derive(Args)]
pub struct ShowArgs {
    /// An output folder
    pub dir: PathBuf,
    /// The dataset's name in the results
    #[arg(long, value_name = "NAME")]
    pub dataset: Option<String>,
    /// The model's name in the results
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// The context mode
    #[arg(long, value_name = "MODE")]
    pub context_mode: Option<String>,
    /// A swept value or label. Repeat the flag for several
    #[arg(long, value_name = "NAME=VALUE")]
    pub sweep: Vec<SweptValue>,
    /// The seed
    #[arg(long)]
    pub seed: Option<u64>,
    /// The item's place in its dataset, from 0
    #[arg(long, value_name = "N")]
    pub row: Option<u32>,
    /// The item's own id
    #[arg(long, value_name = "ID")]
    pub item_id: Option<String>,
    /// Print every unit that fits, each as one line of JSON
    #[arg(long)]
    pub all: bool,
    /// Where the dataset is, if the folder lacks its text
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
}

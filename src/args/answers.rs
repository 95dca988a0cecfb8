//! Arguments of the commands for answers that no model in a grid gave.

use std::path::PathBuf;

use clap::{Args, value_parser};
use evalsweep_core::{DatasetSource, Selection};

use super::ExecutionArgs;

#[derive(Args)]
pub struct ScoreArgs {
    /// The dataset that was answered
    #[arg(long, value_name = "PATH")]
    pub dataset: PathBuf,
    /// Files or folders of answers. Each is a model, named after it
    #[arg(long, required = true, num_args = 1.., value_name = "PATH")]
    pub predictions: Vec<PathBuf>,
    /// The predictions' column that holds each item's id
    #[arg(long, value_name = "NAME")]
    pub id_column: Option<String>,
    /// The predictions' column that holds each reply
    #[arg(long, value_name = "NAME")]
    pub reply_column: Option<String>,
    #[command(flatten)]
    pub items: ItemArgs,
    /// The model that grades free-text answers
    #[arg(long, value_name = "MODEL")]
    pub judge: Option<String>,
    /// The most that the judge may cost
    #[arg(long, value_name = "USD")]
    pub budget_usd: Option<f64>,
    #[command(flatten)]
    pub execution: ExecutionArgs,
}

#[derive(Args)]
pub struct AnnotateArgs {
    /// The dataset to answer. With --regrade: where the run's dataset is, if it has moved
    #[arg(required_unless_present = "regrade")]
    pub dataset: Option<PathBuf>,
    /// Grade again what the judge of this output folder graded
    #[arg(long, conflicts_with_all = ["task", "max_items"], value_name = "DIR")]
    pub regrade: Option<PathBuf>,
    /// Who is answering. The same name again goes on where it stopped
    #[arg(long, default_value = "human")]
    pub name: String,
    /// The folder for NAME.jsonl [default: answers/DATASET, or DIR/regrades]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub items: ItemArgs,
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, default_value = "0", hide_default_value = true)]
    pub port: u16,
}

#[derive(Args)]
pub struct ItemArgs {
    /// A task file, or a built-in task's name
    #[arg(long, value_name = "FILE")]
    pub task: Option<PathBuf>,
    /// Take the first N rows
    #[arg(long, value_parser = value_parser!(u32).range(1..), value_name = "N")]
    pub max_items: Option<u32>,
    /// Take a seeded N, the same that `run --sample N` takes
    #[arg(long, value_parser = value_parser!(u32).range(1..), value_name = "N")]
    pub sample: Option<u32>,
}

impl ItemArgs {
    pub fn source(&self, path: PathBuf) -> DatasetSource {
        DatasetSource {
            name: DatasetSource::usual_name(&path),
            task: self.task.clone(),
            selection: Selection {
                max_items: self.max_items,
                sample: self.sample,
                sample_clusters: None,
            },
            path,
            ..DatasetSource::default()
        }
    }
}

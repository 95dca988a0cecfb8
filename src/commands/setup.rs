//! `init`, `completions` and `schema`.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use evalsweep_grid::json_schema;

use crate::{
    args::Cli,
    exit::bad_input,
    terminal::{self, note},
};

const GRID: &str = "grid.toml";
const STARTER_FILES: [(&str, &str); 3] = [
    (GRID, include_str!("starter.toml")),
    ("data/horizon.jsonl", include_str!("../../examples/data/horizon.jsonl")),
    ("data/next-message.json", include_str!("../../examples/data/next-message.json")),
];

/// Writes nothing if a file is in the way. One that holds the very same text is not.
pub fn init(dir: &Path) -> Result<()> {
    let schema = json_schema();
    let files = STARTER_FILES.into_iter().chain([("grid.schema.json", schema.as_str())]);
    let files = Vec::from_iter(files.map(|(name, text)| (dir.join(name), text)));
    let (present, missing): (Vec<_>, Vec<_>) =
        files.iter().partition(|(path, _)| path.symlink_metadata().is_ok());
    if let Some((path, _)) = present.iter().find(|(path, text)| !holds(path, text)) {
        return Err(in_the_way(path));
    }
    let mut folders = missing.iter().flat_map(|(path, _)| path.ancestors().skip(1));
    if let Some(file) = folders.find(|folder| folder.is_file()) {
        return Err(in_the_way(file));
    }
    for (path, text) in missing {
        create(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        note(format_args!("Wrote {}", path.display()));
    }
    let grid = dir.join(GRID).display().to_string();
    note(format_args!("Next: evalsweep run {}", shlex::try_quote(&grid)?));
    Ok(())
}

fn holds(path: &Path, text: &str) -> bool {
    path.metadata().is_ok_and(|file| file.len() == text.len() as u64)
        && fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes())
}

fn in_the_way(path: &Path) -> anyhow::Error {
    bad_input(format!(
        "{} exists already, so nothing was written; name a new folder, as in `evalsweep init trial`",
        path.display()
    ))
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(text.as_bytes())
}

pub fn completions(shell: Shell) -> Result<()> {
    // The generator would offer hidden commands too.
    let cli = Cli::command();
    let mut offered = Command::new("evalsweep")
        .version(env!("CARGO_PKG_VERSION"))
        .args(cli.get_arguments())
        .subcommands(cli.get_subcommands().filter(|command| !command.is_hide_set()));
    // Into memory first: the generator panics if its reader goes away.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut offered, "evalsweep", &mut script);
    terminal::print(String::from_utf8_lossy(&script).trim_end())
}

pub fn schema() -> Result<()> {
    terminal::print(json_schema().trim_end())
}

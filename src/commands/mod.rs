//! What each command does.

mod annotate;
mod bridge;
mod fleet;
mod generate;
mod manage;
mod plan;
mod results;
mod run;
mod score;
mod setup;
mod view;

use anyhow::Result;

use crate::{args::Command, exit::Exit};

pub async fn dispatch(command: Command) -> Result<Exit> {
    let done = match command {
        Command::Run(args) => return run::run(*args).await,
        Command::Score(args) => return score::score(*args).await,
        Command::Generate { generator } => return generate::generate(*generator).await,
        Command::Fetch(args) => return manage::fetch(args).await,
        Command::Plan(args) => plan::plan(*args).await,
        Command::Annotate(args) => annotate::annotate(args).await,
        Command::Report(args) => results::report(args).await,
        Command::Compare(args) => results::compare(args),
        Command::Show(args) => results::show(args).await,
        Command::Coordinator(args) => fleet::coordinator(args).await,
        Command::Worker(args) => fleet::worker(args).await,
        Command::Status(args) => manage::status(args).await,
        Command::View(args) => view::view(args).await,
        Command::Pause(args) => manage::pause(args, false).await,
        Command::Resume(args) => manage::pause(args, true).await,
        Command::Cancel(args) => manage::cancel(args).await,
        Command::Delete(args) => manage::delete(args).await,
        Command::Init { dir } => setup::init(&dir),
        Command::Completions { shell } => setup::completions(shell),
        Command::Schema => setup::schema(),
        Command::Bridge => bridge::serve(),
    };
    done.map(|()| Exit::Success)
}

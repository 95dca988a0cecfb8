//! `annotate`: a page on which a person answers items or regrades a judge.

use std::path::{Path, PathBuf};

use anyhow::Result;
use evalsweep_web::annotate::{Items, Page, Session, Verdicts};

use crate::{
    args::AnnotateArgs,
    exit::bad_input,
    signals,
    terminal::{self, note},
};

/// More judged units than anyone regrades.
const USUAL_SAMPLE: u32 = 1000;

pub async fn annotate(args: AnnotateArgs) -> Result<()> {
    let session = match &args.regrade {
        Some(run) => regrading(run, &args),
        None => answering(&args),
    }?;
    let file = session.file().to_owned();
    let (page, interrupt) = (Page::bind(session, args.port).await, signals::interrupt()?);
    let page = page.map_err(bad_input)?;
    note(format_args!("Open this address. Answers go to {}, and Ctrl-C stops.", file.display()));
    terminal::print(page.url())?;
    terminal::print(page.serve(interrupt.cancelled_owned()).await?)?;
    if args.regrade.is_none() && file.exists() {
        note(format_args!("Score them with `{}`.", score_command(&args, &file)));
    }
    Ok(())
}

fn answering(args: &AnnotateArgs) -> Result<Session> {
    let dataset = args.items.source(args.dataset.clone().unwrap_or_default());
    let title = dataset.name.clone();
    let dir = args.out.clone().unwrap_or_else(|| Path::new("answers").join(&title));
    let items = Items::read(dataset).map_err(bad_input)?;
    Session::open(&title, Box::new(items), &dir, &args.name).map_err(bad_input)
}

fn regrading(run: &Path, args: &AnnotateArgs) -> Result<Session> {
    let sample = args.items.sample.unwrap_or(USUAL_SAMPLE) as usize;
    let verdicts = Verdicts::read(run, args.dataset.clone(), sample).map_err(bad_input)?;
    let dir = args.out.clone().unwrap_or_else(|| run.join("regrades"));
    Session::open("Regrading", Box::new(verdicts), &dir, &args.name).map_err(bad_input)
}

fn score_command(args: &AnnotateArgs, file: &Path) -> String {
    let path = |path: &Option<PathBuf>| Some(path.as_ref()?.display().to_string());
    let flags = [
        ("--dataset", path(&args.dataset)),
        ("--task", path(&args.items.task)),
        ("--max-items", args.items.max_items.map(|count| count.to_string())),
        ("--sample", args.items.sample.map(|count| count.to_string())),
        ("--predictions", Some(file.display().to_string())),
    ];
    let word = |(flag, value): (&str, Option<String>)| {
        Some(format!(" {flag} {}", shlex::try_quote(&value?).ok()?))
    };
    format!("evalsweep score{} --out people", String::from_iter(flags.into_iter().filter_map(word)))
}

//! `view`: the report, live.

use anyhow::Result;
use evalsweep_web::view::{Error, Page, Subject};

use crate::{
    args::ViewArgs,
    exit::bad_input,
    signals,
    terminal::{self, note},
};

pub async fn view(args: ViewArgs) -> Result<()> {
    let subject = args.target.subject()?;
    if matches!(&subject, Subject::Fleet(remote) if remote.run().is_empty()) {
        return Err(bad_input("name the run to view; `evalsweep status` lists them"));
    }
    let interrupt = signals::interrupt()?;
    let page = match (Page::bind(subject, args.port).await, args.target.folder_of_its_name()) {
        (Err(Error::Client(unknown)), Some(dir)) if unknown.is_bad_input() => {
            Page::bind(Subject::Folder(dir), args.port).await
        }
        (page, _) => page,
    };
    let page = page.map_err(|error| match error {
        Error::Client(error) => error.into(),
        other => bad_input(other),
    })?;
    note("Open this address. Ctrl-C stops the page, and not the run.");
    terminal::print(page.url())?;
    let signpost = (!args.no_open).then(|| evalsweep_web::signpost(page.url())).transpose()?;
    if signpost.as_ref().is_some_and(|file| open::that_detached(file.path()).is_err()) {
        note("No browser could be started.");
    }
    Ok(page.serve(interrupt.cancelled_owned()).await?)
}

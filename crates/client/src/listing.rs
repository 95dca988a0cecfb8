//! Asks a fleet for the items of a dataset that is a program, which only its workers can run.

use std::time::Duration;

use evalsweep_core::{
    ContextMode, Dataset, Grid, Item, ModeFit, Model, ProgramLine, Request, Role,
};
use evalsweep_proto::v1::RunStatus;
use serde_json::{Value, json};

use crate::{
    ClientError, Remote, Result, Start, follow, ingest::upload_items, prepare::resolve_cells,
};

/// It takes a run of one unit, which is deleted again. Nothing, if no worker comes within `wait`.
pub async fn list_on_fleet(
    fleet: &Remote,
    program: &Model,
    args: Value,
    (wait, timeout): (Option<Duration>, Duration),
    mut watch: impl FnMut(&RunStatus),
) -> Result<Option<Value>> {
    let remote = fleet.of_run(&format!("items-{:012x}", rand::random::<u64>() >> 16));
    let key = Request::program(Role::Tested, ProgramLine::Items { args: args.clone() })
        .key(program.identity());
    let manifest =
        upload_items(&remote, vec![Item { body: json!({}), ..Item::default() }]).await?.digest;
    let dataset = Dataset {
        name: "items".into(),
        task: evalsweep_tasks::listing_task(args),
        manifest,
        items: 1,
        ..Dataset::default()
    };
    let grid = Grid {
        models: vec![program.clone()],
        context_modes: vec![ContextMode::named("raw")],
        seeds: vec![0],
        timeout_seconds: timeout.as_secs_f64(),
        ..Grid::default()
    };
    remote
        .submit(
            &resolve_cells(grid, vec![(dataset, vec![ModeFit::default()])], &mut Vec::new())?,
            Start::default(),
        )
        .await?;
    follow(&remote, wait, &[], |status, _| watch(status)).await?;
    let (reply, status) = (remote.replies(&[key]).await?.remove(&key), remote.cancel().await?);
    remote.delete().await?;
    match status.models.first().filter(|model| model.errors > 0) {
        Some(model) => Err(ClientError::BadInput(model.last_error.clone())),
        None => Ok(reply.map(|reply| reply.native)),
    }
}

//! Has each dataset that is a program list its items into a file, which is then read like any other.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result};
use evalsweep_client::{Remote, ingest::Source, list_on_fleet};
use evalsweep_core::{DatasetSource, Grid, Hasher, Model, ProgramLine, Request, Role};
use evalsweep_proto::v1::{RunStatus, WaitReason};
use evalsweep_providers::Attempt;
use evalsweep_results::AtomicFile;
use evalsweep_worker::Endpoints;
use serde_json::{Value, json};

use crate::{exit::bad_input, terminal::note};

const FOLDER: &str = ".listings";
/// A harness may have to download its dataset first.
const TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
pub enum Lister<'a> {
    Here(&'a Endpoints),
    /// With how long to wait for a worker.
    Fleet(&'a Remote, Option<Duration>),
}

impl Lister<'_> {
    /// Writes below `dir`. Where the program cannot be reached, an earlier list below `known` serves.
    pub async fn list_all(
        self,
        sources: &mut [Source],
        grid: &Grid,
        dir: &Path,
        known: &Path,
    ) -> Result<()> {
        for dataset in sources.iter_mut().map(|source| &mut source.dataset) {
            let Some(program) =
                DatasetSource::program(&dataset.path).and_then(|role| grid.helpers.get(&role))
            else {
                continue;
            };
            let name = format!(
                "{}.json",
                Hasher::new("listing").json(&(&dataset.path, &dataset.args)).finish()
            );
            let earlier = Some(known.join(FOLDER).join(&name)).filter(|file| file.exists());
            tracing::info!("listing the items of {}", dataset.path.display());
            let listed = self.list(program, json!(dataset.args), earlier.is_some()).await;
            dataset.listing = match listed.with_context(|| format!("dataset `{}`", dataset.name))? {
                None => earlier,
                Some(items) => {
                    fs::create_dir_all(dir.join(FOLDER))?;
                    Some(AtomicFile::write(&dir.join(FOLDER), &name, items.to_string().as_bytes())?)
                }
            };
        }
        Ok(())
    }

    /// Nothing if the program cannot be reached, and that `may_fail`.
    async fn list(self, model: &Model, args: Value, may_fail: bool) -> Result<Option<Value>> {
        match self {
            Self::Here(endpoints) => {
                if let Err(absence) = endpoints.check(model) {
                    return if may_fail { Ok(None) } else { Err(bad_input(absence)) };
                }
                let request = &Request::program(Role::Tested, ProgramLine::Items { args });
                let attempt = Attempt {
                    model,
                    request,
                    timeout: TIMEOUT,
                    marks: &[],
                    affinity: 0,
                    weights: None,
                };
                Ok(Some(endpoints.call(attempt).await.result.map_err(bad_input)?.native))
            }
            Self::Fleet(remote, wait) => {
                let mut has_told = may_fail;
                let watch = |status: &RunStatus| {
                    let lacks_worker =
                        status.models.iter().any(|it| it.wait_reason() == WaitReason::NoWorker);
                    if lacks_worker && !std::mem::replace(&mut has_told, true) {
                        note(format_args!("Waiting for a worker that has {}.", model.id));
                    }
                };
                let wait = if may_fail { Some(Duration::ZERO) } else { wait };
                match list_on_fleet(remote, model, args, (wait, TIMEOUT), watch).await? {
                    None if !may_fail => Err(bad_input(format!("no worker has {}", model.id))),
                    items => Ok(items),
                }
            }
        }
    }
}

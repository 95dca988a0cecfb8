//! `run.json`: which run an output folder is of, and where that run is kept.
//!
//! A run's replies and spending go with it to another store. Where some of them cannot be reached
//! from here, the move is refused.

use std::{fmt, fs, path::Path};

use evalsweep_proto::MAX_RUN_NAME_BYTES;
use evalsweep_results::{CALLS_JSONL, SPEC_JSON, SUMMARY_JSON, output_in};
use serde::{Deserialize, Serialize};

use crate::{ClientError, Folder, Result, folder::read, output::LEDGER_JSON};

const RUN: &str = "run.json";
/// Holds the replies of runs that the folder was of before, each in a numbered folder.
const EARLIER: &str = ".earlier";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Home {
    Folder,
    Redis,
    Fleet,
}

/// Where a run's checkpoint is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Format 1 did not record it.
    #[serde(rename = "checkpoint")]
    pub home: Option<Home>,
    /// Of the coordinator or of Redis, without any password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
}

impl Place {
    pub fn at(home: Home, url: &str) -> Self {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let host = rest.rsplit('@').next().and_then(|it| it.split('?').next()).unwrap_or(rest);
        Self {
            home: Some(home),
            address: Some(format!("{scheme}://{}", host.trim_end_matches('/'))),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.address.as_deref().unwrap_or("URL");
        match self.home {
            Some(Home::Fleet) => write!(f, "on a fleet (--coordinator {address})"),
            Some(Home::Redis) => write!(f, "in Redis (--redis {address})"),
            Some(Home::Folder) | None => f.write_str("in the folder's checkpoint.sqlite"),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RunFile {
    pub name: String,
    #[serde(flatten)]
    pub place: Place,
    /// The folder's calls are still those of the run that it held before.
    #[serde(default)]
    foreign_calls: bool,
    /// The checkpoint may have replies and spending that the folder's files lack.
    is_behind: Option<bool>,
}

impl RunFile {
    /// The folder's run, if it was ever submitted.
    pub fn of(dir: &Path) -> Result<Option<Self>> {
        let was_submitted = [SPEC_JSON, SUMMARY_JSON].iter().any(|name| dir.join(name).exists());
        Ok(read(dir, RUN)?.filter(|_| was_submitted))
    }

    fn is_in_folder(&self) -> bool {
        matches!(self.place.home, Some(Home::Folder) | None)
    }

    /// Earlier releases did not record it.
    fn is_behind(&self, dir: &Path) -> bool {
        self.is_behind.unwrap_or(!dir.join(CALLS_JSONL).exists())
    }

    /// Whether the folder's own checkpoint must be read to get all that the run has paid for.
    pub fn has_more_in_checkpoint(&self) -> bool {
        self.is_in_folder() && self.is_behind != Some(false)
    }

    /// Says how to bring the folder up to date, if the run has more in another store.
    pub fn more_elsewhere(&self, dir: &Path) -> Option<String> {
        let (name, shown) = (&self.name, dir.display());
        let remedy = match self.place.home {
            Some(Home::Fleet) => {
                format!("let it end or `cancel` it, and `fetch {name} --out {shown}`")
            }
            _ => "run it there until it ends or you press Ctrl-C".to_owned(),
        };
        (!self.is_in_folder() && self.is_behind(dir)).then(|| {
            format!(
                "the run `{name}` of {shown} is kept {}, and may have paid for more than the folder \
                 holds; to take it from there, first {remedy}",
                self.place
            )
        })
    }
}

/// A command's wish to make a folder its run's. Until it is recorded, `run.json` still tells where
/// the folder's earlier run can be found.
pub struct Claim {
    held: Option<RunFile>,
    next: RunFile,
    fresh: bool,
}

/// What decides whether a run may go on where it is wanted.
pub struct Circumstances {
    /// The store that it is to be kept in has a run of its name.
    pub is_known: bool,
    pub has_budget: bool,
    /// `--reuse` names the output folder itself.
    pub reuses_folder: bool,
}

impl Claim {
    pub fn name(&self) -> &str {
        &self.next.name
    }

    /// The folder's run, if this is that one going on.
    pub fn continued(&self) -> Option<&RunFile> {
        self.held.as_ref().filter(|held| held.name == self.next.name && !self.fresh)
    }

    /// Whether the folder's `calls.jsonl` is of this run.
    pub fn owns_calls(&self) -> bool {
        !self.next.foreign_calls
    }

    pub fn leaves_folder(&self) -> bool {
        self.continued().is_some_and(RunFile::is_in_folder) && !self.next.is_in_folder()
    }

    /// Refuses what would buy the folder's calls again, or forget what they cost.
    pub fn check(&self, dir: &Path, now: Circumstances) -> Result<()> {
        let Some(held) = self.held.as_ref().filter(|_| !self.fresh) else { return Ok(()) };
        let (shown, old, new) = (dir.display(), &held.name, &self.next.name);
        let start_over =
            format!("`--fresh --reuse {shown}` starts over with the replies that the folder has");
        let (here, there) = (&self.next.place, &held.place);
        let is_same_home =
            here.home == there.home || (held.is_in_folder() && self.next.is_in_folder());
        let is_same_store =
            is_same_home && (now.is_known || there.address.is_none() || here == there);
        let refusal = if old != new {
            (!now.is_known && !now.reuses_folder).then(|| {
                format!(
                    "{shown} holds the run `{old}`, whose calls a run with the name `{new}` would buy \
                     again; keep the name `{old}`, or choose another --out, with `--reuse {shown}` to \
                     take its replies"
                )
            })
        } else if let Some(more) = held.more_elsewhere(dir).filter(|_| !is_same_store) {
            Some(format!("{more}. If that store is gone, {start_over}"))
        } else {
            let is_lost = match self.leaves_folder() {
                true => !Folder::checkpoint_in(dir).exists(),
                false => is_same_store && !now.is_known,
            };
            (is_lost && now.has_budget && held.is_behind(dir)).then(|| {
                format!(
                    "the checkpoint of `{old}`, which was {there}, is lost, and with it what was spent \
                     since {shown} was last written, so `budget_usd` cannot be kept. Restore it; or \
                     {start_over}, under a budget for what is left"
                )
            })
        };
        refusal.map_or(Ok(()), |refusal| Err(ClientError::BadInput(refusal)))
    }

    /// Once the store has all that the folder knew of, and before it buys more.
    pub fn record(&self, folder: &Folder) -> Result<()> {
        folder.write(RUN, &self.next)
    }
}

impl Folder {
    pub fn holds_fleet_run(dir: &Path) -> Result<bool> {
        Ok(read::<RunFile>(dir, RUN)?.is_some_and(|run| run.place.home == Some(Home::Fleet)))
    }

    pub fn run_name_in(dir: &Path) -> Result<Option<String>> {
        Ok(read::<RunFile>(dir, RUN)?.map(|run| run.name))
    }

    /// Whether the folder has calls that its run paid for.
    pub fn holds_own_calls(dir: &Path) -> Result<bool> {
        Ok(dir.join(CALLS_JSONL).is_file()
            && !read::<RunFile>(dir, RUN)?.is_some_and(|it| it.foreign_calls))
    }

    /// The run is named `wanted`, or else as the folder's is, or else at random.
    pub fn claim(&self, wanted: Option<&str>, place: Place, fresh: bool) -> Result<Claim> {
        let (dir, held) = (self.path(), RunFile::of(self.path())?);
        if let Some(file) = output_in(dir).filter(|_| held.is_none()) {
            return Err(ClientError::BadInput(format!(
                "{} holds a {file} that no run in it wrote, and that would be replaced; choose another --out",
                dir.display()
            )));
        }
        let name = wanted.map(String::from).or(Self::run_name_in(dir)?);
        let name = name.unwrap_or_else(|| format!("run-{:012x}", rand::random::<u64>() >> 16));
        check_name(&name)?;
        let is_other = fresh || held.as_ref().is_some_and(|it| it.name != name || it.foreign_calls);
        let next = RunFile {
            name,
            place,
            foreign_calls: is_other && self.holds_calls(),
            is_behind: Some(true),
        };
        let claim = Claim { held, next, fresh };
        if claim.held.is_none() {
            claim.record(self)?;
        }
        Ok(claim)
    }

    /// For `fetch`, which replaces only an earlier copy of the same run.
    pub fn claim_for_copy(&self, name: &str, place: Place) -> Result<()> {
        let claim = self.claim(Some(name), place, false)?;
        match claim
            .held
            .as_ref()
            .filter(|it| it.name != name || it.place.home.is_some_and(|it| it != Home::Fleet))
        {
            None => claim.record(self),
            Some(held) => Err(ClientError::BadInput(format!(
                "{} holds the run `{}`, kept {}, whose results would be replaced; choose another --out",
                self.path().display(),
                held.name,
                held.place
            ))),
        }
    }

    /// Moves another run's calls out of the way. The folder may have their last copy.
    pub(crate) fn set_foreign_calls_aside(&self) -> Result<()> {
        let Some(run) = read::<RunFile>(self.path(), RUN)?.filter(|run| run.foreign_calls) else {
            return Ok(());
        };
        let numbered = |number: u32| self.path().join(EARLIER).join(number.to_string());
        let aside = numbered((1..).find(|number| !numbered(*number).exists()).unwrap_or(0));
        fs::create_dir_all(&aside).map_err(ClientError::file(&aside))?;
        for name in
            [LEDGER_JSON, CALLS_JSONL].into_iter().filter(|name| self.path().join(name).exists())
        {
            fs::rename(self.path().join(name), aside.join(name))
                .map_err(ClientError::file(&aside))?;
        }
        self.write(RUN, &RunFile { foreign_calls: false, ..run })
    }

    /// Once the folder has all that its run had bought. A local run buys no more after that.
    pub(crate) fn note_up_to_date(&self, is_running: bool) -> Result<()> {
        let Some(run) = read::<RunFile>(self.path(), RUN)? else { return Ok(()) };
        let is_behind = Some(is_running && run.place.home == Some(Home::Fleet));
        self.write(RUN, &RunFile { is_behind, ..run })
    }
}

fn check_name(name: &str) -> Result<()> {
    if name.trim().is_empty() || name.len() > MAX_RUN_NAME_BYTES || name.contains(char::is_control)
    {
        return Err(ClientError::BadInput(format!(
            "a run's `name` must be one line of 1 to {MAX_RUN_NAME_BYTES} bytes"
        )));
    }
    Ok(())
}

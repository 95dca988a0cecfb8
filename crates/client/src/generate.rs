//! A generation from the user's side: submits its jobs, and builds its folder from their replies.

use std::{
    collections::{BTreeSet, HashMap},
    fs, io,
    path::{Path, PathBuf},
};

use evalsweep_core::{
    Calls, Dataset, Digest, Failure, ModeFit, Reply, Request, RunSpec, Unit, pattern,
};
use evalsweep_generators::{Generation, Report};
use evalsweep_results::SPEC_JSON;
use serde::{Deserialize, Serialize};

use crate::{
    ClientError, Folder, Remote, Replay, Result,
    error::off_thread,
    folder,
    ingest::{manifest_of, upload_items},
    output::download_calls,
    prepare::resolve_cells,
    read_calls,
};

/// Holds the checkpoint, so that the visible files are ready to publish.
pub(crate) const WORK: &str = ".evalsweep";
const DRAFT: &str = "draft";
const CONTENTS: &str = "contents.json";
/// While it is there, dataset readers refuse the folder.
const UNFINISHED: &str = "UNFINISHED";

/// The folder of a generated dataset, which no other process is writing.
pub struct DatasetFolder {
    dir: PathBuf,
    pub work: Folder,
}

/// What an earlier generation put in the folder. Nothing else in it is ever removed.
#[derive(Default, Serialize, Deserialize)]
struct Contents {
    kind: String,
    names: BTreeSet<String>,
}

impl From<evalsweep_generators::Error> for ClientError {
    fn from(error: evalsweep_generators::Error) -> Self {
        match error.is_bad_input() {
            true => Self::bad_input(error),
            false => Self::Generator(error),
        }
    }
}

impl DatasetFolder {
    /// Refuses a folder in which `generation` would replace what it did not write.
    pub fn lock(dir: &Path, generation: &Generation) -> Result<Self> {
        let refuse = |what: String| {
            ClientError::BadInput(format!("{} holds {what}; choose another --out", dir.display()))
        };
        let contents = Contents::of(&dir.join(WORK))?;
        if !contents.kind.is_empty() && contents.kind != generation.kind() {
            return Err(refuse(format!("a {} dataset", contents.kind)));
        }
        let mut present = names_in(dir).unwrap_or_default().into_iter();
        if let Some(name) =
            present.find(|it| generation.replaces(it) && !contents.names.contains(it))
        {
            return Err(refuse(format!(
                "`{name}`, which `generate` did not write and might replace"
            )));
        }
        Ok(Self { dir: dir.to_owned(), work: Folder::lock(&dir.join(WORK))? })
    }

    pub fn is_begun(dir: &Path) -> bool {
        dir.join(WORK).join(SPEC_JSON).exists()
    }

    /// Whether the folder's generation kept its authors' names, as `named` does. Its card says so, or
    /// if it is unfinished, its jobs are the same.
    pub fn has_real_names(dir: &Path, named: &Generation) -> Result<bool> {
        pattern!(KEPT, r"pseudonyms\W+false");
        let manifest = manifest_of(named.jobs.clone())?;
        let has_same_jobs = |spec: RunSpec| spec.datasets.iter().any(|it| it.manifest == manifest);
        let spec = fs::read(dir.join(WORK).join(SPEC_JSON)).unwrap_or_default();
        Ok(RunSpec::from_json(&spec).is_ok_and(has_same_jobs)
            || fs::read_to_string(dir.join("README.md")).is_ok_and(|card| KEPT.is_match(&card)))
    }

    /// Uploads the jobs, and marks the folder as unfinished.
    pub async fn prepare(&self, remote: &Remote, generation: &Generation) -> Result<RunSpec> {
        let dataset = Dataset {
            name: generation.kind().to_owned(),
            task: generation.task.clone(),
            manifest: upload_items(remote, generation.jobs.clone()).await?.digest,
            items: generation.jobs.len() as u64,
            ..Dataset::default()
        };
        let fit = ModeFit {
            helpers: generation.grid.helpers.keys().cloned().collect(),
            ..ModeFit::default()
        };
        let contents = Contents { kind: dataset.name.clone(), ..Contents::of(self.work.path())? };
        self.work.write(CONTENTS, &contents)?;
        let marker = self.dir.join(UNFINISHED);
        fs::write(&marker, "Run the `evalsweep generate` command again to finish this dataset.\n")
            .map_err(ClientError::file(&marker))?;
        resolve_cells(generation.grid.clone(), vec![(dataset, vec![fit])], &mut Vec::new())
    }

    /// Once every job has ended well: replays them over the run's replies and writes the dataset.
    pub async fn finish(&self, remote: &Remote, generation: Generation) -> Result<Report> {
        download_calls(remote, &self.work).await?;
        let work = self.work.path().to_owned();
        let report = off_thread(move || assemble(&work, &generation)).await?;
        self.publish()?;
        Ok(report)
    }

    /// Safe to stop at any point: the marker goes last.
    fn publish(&self) -> Result<()> {
        let draft = self.work.path().join(DRAFT);
        let new = names_in(&draft).map_err(ClientError::file(&draft))?;
        let mut contents = Contents::of(self.work.path())?;
        contents.names.extend(new.iter().cloned());
        self.work.write(CONTENTS, &contents)?;
        let present = names_in(&self.dir).map_err(ClientError::file(&self.dir))?;
        present.intersection(&contents.names).try_for_each(|name| remove(&self.dir.join(name)))?;
        for name in &new {
            let path = self.dir.join(name);
            fs::rename(draft.join(name), &path).map_err(ClientError::file(&path))?;
        }
        self.work.write(CONTENTS, &Contents { names: new, ..contents })?;
        remove(&self.dir.join(UNFINISHED))
    }
}

impl Contents {
    fn of(work: &Path) -> Result<Self> {
        Ok(folder::read(work, CONTENTS)?.unwrap_or_default())
    }
}

fn assemble(work: &Path, generation: &Generation) -> Result<Report> {
    let replies = read_calls(work)?.map(|call| call.map(|call| (call.key, call.reply)));
    let (replies, grid) = (replies.collect::<Result<_>>()?, &generation.grid);
    let (model, mode) = (grid.models.first().zip(grid.context_modes.first()))
        .ok_or_else(|| ClientError::bad_input("the generation has no model"))?;
    let unit = Unit { model, mode, helpers: &grid.helpers, seed: 0, copy: 0, first_attempt: 0 };
    let draft = work.join(DRAFT);
    remove(&draft)?;
    fs::create_dir(&draft).map_err(ClientError::file(&draft))?;
    Ok(generation.write(&draft, &Stored { unit, replies })?)
}

/// A [`Replay`] that keeps no record, since a generation's prompts add up to gigabytes.
struct Stored<'a> {
    unit: Unit<'a>,
    replies: HashMap<Digest, Reply>,
}

#[async_trait::async_trait]
impl Calls for Stored<'_> {
    async fn call(&self, request: Request) -> Result<Reply, Failure> {
        Replay::new(self.unit, &self.replies).call(request).await
    }
}

fn names_in(dir: &Path) -> io::Result<BTreeSet<String>> {
    fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

fn remove(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(ClientError::file(path)),
    }
}

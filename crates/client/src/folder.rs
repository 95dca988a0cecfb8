//! The output folder: its lock, and the client's own files in it.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use evalsweep_core::{RunSpec, formats, text};
use evalsweep_proto::MAX_RUN_NAME_BYTES;
use evalsweep_results::{AtomicFile, SPEC_JSON};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{ClientError, Result};

const RUN: &str = "run.json";
const LOCK: &str = ".lock";

/// An output folder that no other process is writing. The lock ends with the process.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

/// Where a run's paid calls are kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Home {
    Folder,
    Redis,
    Fleet,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct RunFile {
    name: String,
    /// Nobody chose the name, so only this file knows it.
    #[serde(default)]
    random: bool,
    #[serde(default)]
    checkpoint: Option<Home>,
    /// The folder's calls are still those of the run that it held before.
    #[serde(default)]
    foreign_calls: bool,
}

impl Folder {
    /// Creates the folder if need be.
    pub fn lock(path: &Path) -> Result<Self> {
        let unusable = |cause: io::Error| {
            ClientError::BadInput(format!("cannot use {} for output: {cause}", path.display()))
        };
        fs::create_dir_all(path).map_err(unusable)?;
        let lock = File::create(path.join(LOCK)).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                return Err(ClientError::BadInput(format!(
                    "{} is in use by another run; wait for that to end, or choose another --out",
                    path.display()
                )));
            }
            // Some network file systems have no locks.
            Err(TryLockError::Error(cause)) => {
                tracing::warn!("cannot lock {} ({cause}); run nothing else in it", path.display());
            }
        }
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn checkpoint_in(dir: &Path) -> PathBuf {
        dir.join("checkpoint.sqlite")
    }

    /// Where a local run's coordinator keeps dataset text.
    pub fn data_in(dir: &Path) -> PathBuf {
        dir.join(".data")
    }

    pub fn holds_fleet_run(dir: &Path) -> Result<bool> {
        Ok(read::<RunFile>(dir, RUN)?.is_some_and(|run| run.checkpoint == Some(Home::Fleet)))
    }

    pub fn run_name_in(dir: &Path) -> Result<Option<String>> {
        Ok(read::<RunFile>(dir, RUN)?.map(|run| run.name))
    }

    /// The name of the folder's run: `wanted`, else the one it has, else a new one.
    ///
    /// Under another name everything is paid for again, which the user is told
    /// unless the run is meant to be `fresh`.
    pub fn name_run(&self, wanted: Option<&str>, home: Home, fresh: bool) -> Result<String> {
        let held: Option<RunFile> = read(&self.path, RUN)?;
        let checkpoint = Some(home);
        let mut run = match (wanted, held.clone()) {
            (_, Some(held)) if wanted.is_none_or(|name| stem(name) == stem(&held.name)) => {
                RunFile { checkpoint, name: wanted.map_or(held.name, String::from), ..held }
            }
            (Some(name), _) => {
                RunFile { name: name.to_owned(), random: false, checkpoint, foreign_calls: false }
            }
            (None, _) => {
                let name = format!("run-{:012x}", rand::random::<u64>() >> 16);
                RunFile { name, random: true, checkpoint, foreign_calls: false }
            }
        };
        check_name(&run.name)?;
        run.foreign_calls |=
            self.holds_calls() && (fresh || held.as_ref().is_some_and(|it| it.name != run.name));
        let was_submitted = self.path.join(SPEC_JSON).exists();
        if let Some(held) = held.as_ref().filter(|_| was_submitted && !fresh) {
            self.check_succession(held, &run)?;
        }
        if held.as_ref() != Some(&run) {
            self.write(RUN, &run)?;
        }
        Ok(run.name)
    }

    fn check_succession(&self, held: &RunFile, next: &RunFile) -> Result<()> {
        let (dir, old, new) = (self.path.display(), &held.name, &next.name);
        let is_other = stem(old) != stem(new);
        if is_other && held.random {
            return Err(ClientError::BadInput(format!(
                "{dir} holds the run `{old}`, whose calls `{new}` would not reuse; choose another \
                 --out, or to resume that run, give no other name"
            )));
        }
        if is_other {
            tracing::warn!(
                "{dir} held the run `{old}`, whose calls `{new}` reuses only with `--reuse {dir}`"
            );
        }
        Ok(())
    }

    /// Whether the folder has calls that its run paid for.
    pub fn holds_own_calls(dir: &Path) -> Result<bool> {
        Ok(dir.join(evalsweep_results::CALLS_JSONL).is_file()
            && !read::<RunFile>(dir, RUN)?.is_some_and(|it| it.foreign_calls))
    }

    /// Once the run's calls have replaced any others.
    pub(crate) fn note_own_calls(&self) -> Result<()> {
        let foreign = read::<RunFile>(&self.path, RUN)?.filter(|run| run.foreign_calls);
        foreign.map_or(Ok(()), |run| self.write(RUN, &RunFile { foreign_calls: false, ..run }))
    }

    /// Keeps a checkpoint that cannot be read under another name, and returns that.
    pub fn set_checkpoint_aside(&self) -> Result<PathBuf> {
        let named = |ending: &str| {
            PathBuf::from(format!("{}{ending}", Self::checkpoint_in(&self.path).display()))
        };
        let number =
            (1..).find(|number| !named(&format!(".damaged-{number}")).exists()).unwrap_or(0);
        for part in ["-wal", "-shm", ""].into_iter().filter(|part| named(part).exists()) {
            fs::rename(named(part), named(&format!(".damaged-{number}{part}")))
                .map_err(ClientError::file(&named(part)))?;
        }
        Ok(named(&format!(".damaged-{number}")))
    }

    /// Whether its results came from any call.
    pub fn holds_calls(&self) -> bool {
        fs::metadata(self.path.join(evalsweep_results::CALLS_JSONL))
            .is_ok_and(|file| file.len() > 0)
    }

    pub fn save_spec(&self, spec: &RunSpec) -> Result<()> {
        Ok(AtomicFile::write_json(&self.path, SPEC_JSON, &spec.to_json()).map(drop)?)
    }

    /// Replaces a JSON file atomically.
    pub(crate) fn write(&self, name: &str, content: &impl Serialize) -> Result<()> {
        Ok(AtomicFile::write_json(
            &self.path,
            name,
            &Versioned { format: formats::FOLDER_STATE, content },
        )
        .map(drop)?)
    }
}

/// Nothing if the file is not there.
pub(crate) fn read<T: DeserializeOwned>(dir: &Path, name: &str) -> Result<Option<T>> {
    let path = dir.join(name);
    let unreadable =
        |cause: String| ClientError::BadInput(format!("cannot read {}: {cause}", path.display()));
    let file = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file.map_err(|error| unreadable(error.to_string()))?,
    };
    let stored: Versioned<serde_json::Value> =
        serde_json::from_reader(io::BufReader::new(text::decoded(file)))
            .map_err(|error| unreadable(error.to_string()))?;
    if stored.format > formats::FOLDER_STATE {
        return Err(unreadable(format!(
            "it has the newer format {}; upgrade evalsweep",
            stored.format
        )));
    }
    serde_json::from_value(stored.content).map(Some).map_err(|error| unreadable(error.to_string()))
}

/// `--fresh` sets a run aside as `NAME~1`, `NAME~2` and so on.
pub(crate) fn stem(name: &str) -> &str {
    name.rsplit_once('~')
        .filter(|(_, number)| number.parse::<u32>().is_ok())
        .map_or(name, |it| it.0)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_writer_is_refused_until_the_first_is_gone() {
        let dir = tempfile::tempdir().unwrap();
        let first = Folder::lock(dir.path()).unwrap();
        assert!(Folder::lock(dir.path()).is_err_and(|error| error.to_string().contains("in use")));
        drop(first);
        assert!(Folder::lock(dir.path()).is_ok());
    }

    #[test]
    fn a_random_name_is_kept_and_never_lost_by_accident() {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::lock(dir.path()).unwrap();
        let name_run = |wanted, fresh| folder.name_run(wanted, Home::Folder, fresh);
        let name = name_run(None, false).unwrap();
        folder.save_spec(&RunSpec::default()).unwrap();
        assert_eq!(name_run(None, false).unwrap(), name);
        assert!(name_run(Some("other"), false).unwrap_err().to_string().contains(&name));
        assert_eq!(name_run(Some("other"), true).unwrap(), "other");
        assert_eq!(name_run(Some("third"), false).unwrap(), "third");
    }

    #[test]
    fn a_newer_format_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(RUN), r#"{"format": 2, "title": "x"}"#).unwrap();
        assert!(Folder::run_name_in(dir.path()).unwrap_err().to_string().contains("upgrade"));
    }
}

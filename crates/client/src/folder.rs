//! The output folder: its lock, and the client's own files in it.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use evalsweep_core::{RunSpec, formats, text};

use evalsweep_results::{AtomicFile, SPEC_JSON};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{ClientError, Result};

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

    /// Where the datasets' text is kept. A local run's coordinator uses it as its own.
    pub fn data_in(dir: &Path) -> PathBuf {
        dir.join(".data")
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

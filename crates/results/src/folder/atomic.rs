//! Files that replace their old version in one step.

use std::{
    fs,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use serde::Serialize;
use tempfile::NamedTempFile;

use crate::{Error, Result};

/// A file being written beside its place. If dropped, it is removed.
#[derive(Debug)]
pub struct AtomicFile {
    target: PathBuf,
    file: BufWriter<NamedTempFile>,
}

/// A file that is wholly on disk, and not yet in its place.
#[derive(Debug)]
#[must_use]
pub struct Sealed {
    target: PathBuf,
    file: NamedTempFile,
}

impl AtomicFile {
    pub fn create(dir: &Path, name: &str) -> Result<Self> {
        fs::create_dir_all(dir).map_err(Error::writing(dir))?;
        let target = dir.join(name);
        // A fixed name, so that a crash leaves nothing that the next run does not reuse. Writers
        // hold their folder's lock.
        let (prefix, mut builder) = (format!(".{name}.part"), tempfile::Builder::new());
        let file =
            builder.prefix(&prefix).rand_bytes(0).make_in(dir, |path| fs::File::create(path));
        let file = file.map_err(Error::writing(&target))?;
        Ok(Self { target, file: BufWriter::with_capacity(1 << 16, file) })
    }

    /// Replaces a whole file.
    pub fn write(dir: &Path, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let mut file = Self::create(dir, name)?;
        file.bytes(bytes)?;
        file.commit()
    }

    pub fn write_json(dir: &Path, name: &str, value: &impl Serialize) -> Result<PathBuf> {
        let mut file = Self::create(dir, name)?;
        file.pretty_json(value)?;
        file.commit()
    }

    pub fn commit(self) -> Result<PathBuf> {
        self.seal()?.publish()
    }

    pub fn target(&self) -> &Path {
        &self.target
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(Error::writing(&self.target))
    }

    pub fn json_line(&mut self, value: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.file, value).map_err(Error::writing(&self.target))?;
        self.bytes(b"\n")
    }

    pub fn pretty_json(&mut self, value: &impl Serialize) -> Result<()> {
        serde_json::to_writer_pretty(&mut self.file, value)
            .map_err(Error::writing(&self.target))?;
        self.bytes(b"\n")
    }

    pub fn seal(self) -> Result<Sealed> {
        let Self { target, file } = self;
        let file = file.into_inner().map_err(Error::writing(&target))?;
        file.as_file().sync_data().map_err(Error::writing(&target))?;
        Ok(Sealed { target, file })
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Sealed {
    pub fn publish(self) -> Result<PathBuf> {
        self.file.persist(&self.target).map_err(Error::writing(&self.target))?;
        Ok(self.target)
    }
}

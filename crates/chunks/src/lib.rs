//! Dataset text on disk, by hash. Each run name has a namespace of its own, so
//! that deleting a run removes its text. With an object store, the disk holds only a copy.

mod bucket;

use std::{
    fs, io,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use evalsweep_core::Digest;
use evalsweep_proto::PAGE_BYTES;
use parking_lot::Mutex;
use rusqlite::{
    Connection,
    ErrorCode::{DatabaseCorrupt, NotADatabase},
    OpenFlags, OptionalExtension, params,
};

pub use self::bucket::Bucket;

/// Starts a file's name. `v1` is the format of the file and its chunks.
pub const PREFIX: &str = "chunks-v1-";

const SETUP: &str = "
    PRAGMA page_size = 16384;
    CREATE TABLE IF NOT EXISTS chunks (digest BLOB UNIQUE, bytes BLOB);";

/// Files stay open only for the runs that were read last.
const MOST_OPEN: NonZeroUsize = NonZeroUsize::new(8).expect("8 is not 0");

/// Every method blocks.
pub struct ChunkStore {
    dir: PathBuf,
    bucket: Option<Bucket>,
    open: Mutex<clru::CLruCache<PathBuf, Arc<Mutex<Connection>>>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ChunkStoreError {
    #[error("cannot use the dataset text in {}: {cause}", path.display())]
    Disk { path: PathBuf, cause: String },
    #[error("cannot use the object store of dataset text: {0}")]
    Bucket(String),
    #[error("cannot list the object store of dataset text: {0}")]
    Unlisted(String),
    #[error(
        "the coordinator's data folder lacks dataset text of run `{0}`; give the `run` command \
         again, which uploads it and pays for nothing twice"
    )]
    Missing(String),
}

impl ChunkStore {
    pub fn new(dir: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&dir)?;
        Ok(Self { dir, bucket: None, open: clru::CLruCache::new(MOST_OPEN).into() })
    }

    pub fn backed_by(self, bucket: Option<Bucket>) -> Self {
        Self { bucket, ..self }
    }

    /// A name is hashed, so that it is never a path.
    fn path(&self, namespace: &str) -> PathBuf {
        self.dir.join(format!("{PREFIX}{}.sqlite", Digest::of(namespace.as_bytes())))
    }

    fn with<T>(
        &self,
        namespace: &str,
        work: impl Fn(&rusqlite::Transaction) -> rusqlite::Result<T>,
    ) -> Result<T, ChunkStoreError> {
        let path = self.path(namespace);
        let attempt = || {
            let connection = self.connect(&path)?;
            let mut connection = connection.lock();
            let transaction = connection.transaction()?;
            let value = work(&transaction)?;
            transaction.commit().map(|()| value)
        };
        let outcome = match attempt() {
            // It holds nothing that a client cannot upload again.
            Err(error)
                if matches!(error.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase)) =>
            {
                self.remove_file(namespace).map(|()| attempt())?
            }
            outcome => outcome,
        };
        outcome
            .map_err(|error| ChunkStoreError::Disk { path: path.clone(), cause: error.to_string() })
    }

    fn connect(&self, path: &PathBuf) -> rusqlite::Result<Arc<Mutex<Connection>>> {
        let mut open = self.open.lock();
        if let Some(connection) = open.get(path) {
            return Ok(Arc::clone(connection));
        }
        let connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(30))?;
        connection.execute_batch(SETUP)?;
        let connection = Arc::new(Mutex::new(connection));
        open.put(path.clone(), Arc::clone(&connection));
        Ok(connection)
    }

    pub fn missing(
        &self,
        namespace: &str,
        digests: Vec<Digest>,
    ) -> Result<Vec<Digest>, ChunkStoreError> {
        match &self.bucket {
            Some(bucket) => bucket.missing(namespace, digests),
            None => self.missing_here(namespace, digests),
        }
    }

    pub fn put(&self, namespace: &str, chunks: &[Bytes]) -> Result<(), ChunkStoreError> {
        self.bucket.iter().try_for_each(|bucket| bucket.put(namespace, chunks))?;
        self.put_here(namespace, chunks)
    }

    /// The first of these chunks, up to about a page of them.
    pub fn page(&self, namespace: &str, digests: &[Digest]) -> Result<Vec<Bytes>, ChunkStoreError> {
        match (self.page_here(namespace, digests), &self.bucket) {
            (Err(ChunkStoreError::Missing(_)), Some(bucket)) => {
                self.copy(bucket, namespace, digests.to_vec())?;
                self.page_here(namespace, digests)
            }
            (page, _) => page,
        }
    }

    /// Copies a run's text from the object store, so that the run goes on if that is lost.
    pub fn copy_all(&self, namespace: &str) -> Result<(), ChunkStoreError> {
        self.bucket
            .iter()
            .try_for_each(|bucket| self.copy(bucket, namespace, bucket.digests(namespace)?))
    }

    fn copy(
        &self,
        bucket: &Bucket,
        namespace: &str,
        digests: Vec<Digest>,
    ) -> Result<(), ChunkStoreError> {
        for digest in self.missing_here(namespace, digests)? {
            // An earlier pack may have brought it.
            if !self.missing_here(namespace, vec![digest])?.is_empty() {
                self.put_here(namespace, &bucket.pack_of(namespace, digest)?)?;
            }
        }
        Ok(())
    }

    pub fn remove(&self, namespace: &str) -> Result<(), ChunkStoreError> {
        self.bucket.iter().try_for_each(|bucket| bucket.remove(namespace))?;
        self.remove_file(namespace)
    }

    fn missing_here(
        &self,
        namespace: &str,
        digests: Vec<Digest>,
    ) -> Result<Vec<Digest>, ChunkStoreError> {
        self.with(namespace, |transaction| {
            let mut select = transaction.prepare_cached("SELECT 1 FROM chunks WHERE digest = ?")?;
            let mut missing = Vec::new();
            for &digest in &digests {
                if !select.exists([digest.0])? {
                    missing.push(digest);
                }
            }
            Ok(missing)
        })
    }

    fn put_here(&self, namespace: &str, chunks: &[Bytes]) -> Result<(), ChunkStoreError> {
        self.with(namespace, |transaction| {
            let mut insert =
                transaction.prepare_cached("INSERT OR IGNORE INTO chunks VALUES (?, ?)")?;
            chunks.iter().try_for_each(|chunk| {
                insert.execute(params![Digest::of(chunk).0, &chunk[..]]).map(drop)
            })
        })
    }

    fn page_here(
        &self,
        namespace: &str,
        digests: &[Digest],
    ) -> Result<Vec<Bytes>, ChunkStoreError> {
        let page = self.with(namespace, |transaction| {
            let mut select =
                transaction.prepare_cached("SELECT bytes FROM chunks WHERE digest = ?")?;
            let (mut page, mut size) = (Vec::new(), 0);
            for digest in digests {
                let chunk =
                    select.query_row([digest.0], |row| row.get::<_, Vec<u8>>(0)).optional()?;
                let Some(chunk) = chunk else { return Ok(None) };
                size += chunk.len();
                page.push(Bytes::from(chunk));
                if size >= PAGE_BYTES {
                    break;
                }
            }
            Ok(Some(page))
        })?;
        let is_intact = |page: &Vec<Bytes>| {
            page.iter().zip(digests).all(|(chunk, name)| Digest::of(chunk) == *name)
        };
        if page.as_ref().is_some_and(|page| !is_intact(page)) {
            // A manifest vouches for all its chunks, so all must go for a client to upload any again.
            tracing::warn!("the dataset text of run `{namespace}` is damaged, and is removed");
            self.remove_file(namespace)?;
            return Err(ChunkStoreError::Missing(namespace.to_owned()));
        }
        page.ok_or_else(|| ChunkStoreError::Missing(namespace.to_owned()))
    }

    fn remove_file(&self, namespace: &str) -> Result<(), ChunkStoreError> {
        let path = self.path(namespace);
        self.open.lock().pop(&path);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(ChunkStoreError::Disk { path, cause: error.to_string() })
            }
            _ => Ok(()),
        }
    }
}

/// The chunks of all namespaces in a folder, which is only read. Every method blocks.
pub struct ChunkReader(Vec<Mutex<Connection>>);

impl ChunkReader {
    pub fn open(dir: &Path) -> Self {
        let open = |file| Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY).ok();
        Self(Self::files(dir).filter_map(open).map(Mutex::new).collect())
    }

    pub fn files(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let is_ours = |name: &str| name.starts_with(PREFIX) && name.ends_with(".sqlite");
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        entries.filter(move |it| it.file_name().to_str().is_some_and(is_ours)).map(|it| it.path())
    }

    /// Nothing if no file has it intact.
    pub fn get(&self, digest: Digest) -> Option<Bytes> {
        self.0.iter().find_map(|file| {
            let file = file.lock();
            let chunk: Vec<u8> = file
                .prepare_cached("SELECT bytes FROM chunks WHERE digest = ?")
                .ok()?
                .query_row([digest.0], |row| row.get(0))
                .ok()?;
            (Digest::of(&chunk) == digest).then(|| chunk.into())
        })
    }
}

//! The checkpoint as one SQLite file.
//!
//! Calls and results are only appended, and of two with one key the later counts. Their keys are
//! hashes, so an index on disk would rewrite a random page for each: it is kept in memory instead.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use evalsweep_core::Digest;
use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};

use super::{FORMAT, ResultMeta, Snapshot, Store, StoreError, StoredRun, Table, Write};
use crate::RunId;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS epoch (epoch INTEGER NOT NULL);
    INSERT INTO epoch SELECT 0 WHERE NOT EXISTS (SELECT * FROM epoch);
    CREATE TABLE IF NOT EXISTS documents (run INTEGER, name TEXT, json BLOB, UNIQUE (run, name));
    CREATE TABLE IF NOT EXISTS calls (run INTEGER, key BLOB, json BLOB);
    CREATE TABLE IF NOT EXISTS results (
        run INTEGER, key BLOB, status INTEGER, number INTEGER, json BLOB
    );";

/// The rowid of each key.
type Index = BTreeMap<(RunId, Table), HashMap<Digest, i64>>;

pub struct Sqlite {
    name: String,
    writer: Arc<Mutex<Connection>>,
    /// A long export must not delay commits.
    reader: Arc<Mutex<Connection>>,
    index: Mutex<Index>,
    epoch: AtomicU64,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let name = format!("the checkpoint {}", path.display());
        let failed = |error| failure(&name, &error);
        let (writer, reader) = (connect(path).map_err(failed)?, connect(path).map_err(failed)?);
        let found: u32 =
            writer.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(failed)?;
        if found > FORMAT {
            return Err(StoreError::Newer { store: name, found });
        }
        if found == 0 {
            let setup = format!(
                "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT;"
            );
            writer.execute_batch(&setup).map_err(failed)?;
        }
        let shared = |connection| Arc::new(Mutex::new(connection));
        let (writer, reader) = (shared(writer), shared(reader));
        Ok(Self { name, writer, reader, index: Mutex::default(), epoch: AtomicU64::new(0) })
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock()
    }

    async fn with<T: Send + 'static>(
        &self,
        connection: &Arc<Mutex<Connection>>,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let connection = Arc::clone(connection);
        let task = move || work(&mut connection.lock());
        match tokio::task::spawn_blocking(task).await {
            Ok(result) => result.map_err(|error| failure(&self.name, &error)),
            Err(error) => Err(unavailable(&self.name, &error)),
        }
    }
}

fn is_corrupt(error: &rusqlite::Error) -> bool {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    matches!(error.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase))
}

fn failure(store: &str, error: &rusqlite::Error) -> StoreError {
    match is_corrupt(error) {
        true => StoreError::Corrupt { store: store.to_owned(), cause: error.to_string() },
        false => unavailable(store, error),
    }
}

fn unavailable(store: &str, cause: &dyn std::error::Error) -> StoreError {
    StoreError::Unavailable { store: store.to_owned(), cause: cause.to_string() }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    // FULL: an acknowledged reply survives a power cut. Many replies share each flush.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA cache_size = -8192;")?;
    Ok(connection)
}

#[async_trait::async_trait]
impl Store for Sqlite {
    async fn take_over(&self) -> Result<u64, StoreError> {
        let raise = |connection: &mut Connection| {
            // Earlier formats differ only in documents, which are read in any.
            connection.pragma_update(None, "user_version", FORMAT)?;
            let sql = "UPDATE epoch SET epoch = epoch + 1 RETURNING epoch";
            connection.query_row(sql, [], |row| row.get::<_, i64>(0))
        };
        let epoch = self.with(&self.writer, raise).await? as u64;
        self.epoch.store(epoch, Ordering::Relaxed);
        Ok(epoch)
    }

    async fn load(&self) -> Result<Snapshot, StoreError> {
        let loaded = self.with(&self.reader, |connection| load(&connection.transaction()?, None));
        let (snapshot, index) = loaded.await?;
        *self.index() = index;
        Ok(snapshot)
    }

    async fn load_run(&self, run: RunId) -> Result<StoredRun, StoreError> {
        let loaded = self.with(&self.reader, move |it| load(&it.transaction()?, Some(run)));
        let (mut snapshot, loaded) = loaded.await?;
        // Another reader may have been quicker, and the run written to since.
        let mut index = self.index();
        for (table, rows) in loaded {
            let known = index.entry(table).or_default();
            rows.into_iter().for_each(|(key, row)| {
                _ = known.entry(key).and_modify(|it| *it = row.max(*it)).or_insert(row)
            });
        }
        Ok(snapshot.remove(&run).unwrap_or_default())
    }

    async fn make_room(&self, run: RunId) -> Result<(), StoreError> {
        let mine = self.epoch.load(Ordering::Relaxed) as i64;
        let freed = self.with(&self.writer, move |connection| {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if transaction.query_row("SELECT epoch FROM epoch", [], |row| row.get::<_, i64>(0))?
                != mine
            {
                return Ok(false);
            }
            apply(&transaction, &Write::DeleteRun(run))?;
            transaction.commit()?;
            // The pages are freed one for each row that is read. Unlike VACUUM, this keeps rowids.
            connection
                .prepare("PRAGMA incremental_vacuum")?
                .query_map([], |_| Ok(()))?
                .try_for_each(|step| step)?;
            connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(true))
        });
        freed.await?.then_some(()).ok_or_else(|| StoreError::Fenced(self.name.clone()))
    }

    fn unload_run(&self, run: RunId) {
        self.index().retain(|(own, _), _| *own != run);
    }

    async fn commit(&self, writes: Arc<Vec<Write>>) -> Result<(), StoreError> {
        let mine = self.epoch.load(Ordering::Relaxed) as i64;
        let batch = Arc::clone(&writes);
        let commit = move |connection: &mut Connection| {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let epoch: i64 = transaction
                .prepare_cached("SELECT epoch FROM epoch")?
                .query_row([], |row| row.get(0))?;
            if epoch != mine {
                return Ok(None);
            }
            let rows = batch.iter().map(|write| apply(&transaction, write));
            let rows: Vec<i64> = rows.collect::<Result<_, _>>()?;
            transaction.commit().map(|()| Some(rows))
        };
        let rows = self.with(&self.writer, commit).await?;
        let rows = rows.ok_or_else(|| StoreError::Fenced(self.name.clone()))?;
        let mut index = self.index();
        for (write, row) in writes.iter().zip(rows) {
            let mut note =
                |run, table, key| index.entry((run, table)).or_default().insert(key, row);
            match write {
                Write::Call { run, key, .. } => drop(note(*run, Table::Calls, *key)),
                Write::Result { run, key, .. } => drop(note(*run, Table::Results, *key)),
                Write::DeleteRun(run) => index.retain(|(own, _), _| own != run),
                Write::Document { .. } => {}
            }
        }
        Ok(())
    }

    async fn read(
        &self,
        run: RunId,
        table: Table,
        keys: Vec<Digest>,
    ) -> Result<Vec<Option<Bytes>>, StoreError> {
        // The rowids of a deleted run are used again, so the run and the key must still fit.
        let sql = match table {
            Table::Calls => "SELECT json FROM calls WHERE rowid = ? AND run = ? AND key = ?",
            Table::Results => "SELECT json FROM results WHERE rowid = ? AND run = ? AND key = ?",
        };
        let places: Vec<(Option<i64>, Digest)> = {
            let index = self.index();
            let rows = index.get(&(run, table));
            keys.into_iter()
                .map(|key| (rows.and_then(|rows| rows.get(&key)).copied(), key))
                .collect()
        };
        self.with(&self.reader, move |connection| {
            let transaction = connection.transaction()?;
            let mut select = transaction.prepare_cached(sql)?;
            let json = |row: &rusqlite::Row| row.get::<_, Vec<u8>>(0).map(Bytes::from);
            let read = |(row, key): (_, Digest)| {
                select.query_row(params![row, run as i64, key.0], json).optional()
            };
            places.into_iter().map(read).collect()
        })
        .await
    }
}

/// Returns the rowid of what it inserted.
fn apply(transaction: &Transaction, write: &Write) -> rusqlite::Result<i64> {
    let execute = |sql, values: &[&dyn rusqlite::ToSql]| {
        transaction.prepare_cached(sql)?.execute(values).map(|_| transaction.last_insert_rowid())
    };
    match write {
        Write::Call { run, key, reply } => {
            execute("INSERT INTO calls VALUES (?, ?, ?)", params![*run as i64, key.0, &reply[..]])
        }
        Write::Result { run, key, meta, outcome } => {
            let (status, number) = meta.encode();
            let values = params![*run as i64, key.0, status, number, &outcome[..]];
            execute("INSERT INTO results VALUES (?, ?, ?, ?, ?)", values)
        }
        Write::Document { run, name, json: Some(json) } => execute(
            "REPLACE INTO documents VALUES (?, ?, ?)",
            params![*run as i64, name, &json[..]],
        ),
        Write::Document { run, name, json: None } => {
            execute("DELETE FROM documents WHERE run = ? AND name = ?", params![*run as i64, name])
        }
        Write::DeleteRun(run) => {
            execute("DELETE FROM documents WHERE run = ?", params![*run as i64])?;
            execute("DELETE FROM calls WHERE run = ?", params![*run as i64])?;
            execute("DELETE FROM results WHERE run = ?", params![*run as i64])
        }
    }
}

/// Reads one run, or all.
fn load(transaction: &Transaction, only: Option<RunId>) -> rusqlite::Result<(Snapshot, Index)> {
    let (mut snapshot, mut index) = (Snapshot::new(), Index::new());
    let each = |sql, add: &mut dyn FnMut(RunId, &rusqlite::Row) -> rusqlite::Result<()>| {
        let mut select = transaction.prepare(sql)?;
        let mut rows = select.query([only.map(|run| run as i64)])?;
        while let Some(row) = rows.next()? {
            add(row.get::<_, i64>(0)? as RunId, row)?;
        }
        Ok::<(), rusqlite::Error>(())
    };
    each("SELECT run, name, json FROM documents WHERE run = coalesce(?, run)", &mut |run, row| {
        let json = row.get::<_, Vec<u8>>(2)?.into();
        snapshot.entry(run).or_default().documents.insert(row.get(1)?, json);
        Ok(())
    })?;
    each(
        "SELECT run, key, rowid FROM calls WHERE run = coalesce(?, run) ORDER BY rowid",
        &mut |run, row| {
            let key = Digest(row.get(1)?);
            index.entry((run, Table::Calls)).or_default().insert(key, row.get(2)?);
            snapshot.entry(run).or_default().calls.insert(key);
            Ok(())
        },
    )?;
    each(
        "SELECT run, key, rowid, status, number FROM results WHERE run = coalesce(?, run) ORDER BY rowid",
        &mut |run, row| {
            let (key, status) = (Digest(row.get(1)?), row.get(3)?);
            let meta = ResultMeta::decode(status, row.get(4)?);
            let meta = meta.ok_or(rusqlite::Error::IntegralValueOutOfRange(3, status.into()))?;
            index.entry((run, Table::Results)).or_default().insert(key, row.get(2)?);
            snapshot.entry(run).or_default().results.insert(key, meta);
            Ok(())
        },
    )?;
    Ok((snapshot, index))
}

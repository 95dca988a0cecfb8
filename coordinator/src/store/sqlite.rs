//! The checkpoint as one SQLite file.

use std::{
    path::Path,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use evalsweep_grid::Digest;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};

use super::{FORMAT, Mark, Snapshot, Store, StoreError, Table, Write};
use crate::RunId;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS epoch (epoch INTEGER NOT NULL);
    INSERT INTO epoch SELECT 0 WHERE NOT EXISTS (SELECT * FROM epoch);
    CREATE TABLE IF NOT EXISTS documents (run INTEGER, name TEXT, json BLOB, UNIQUE (run, name));
    CREATE TABLE IF NOT EXISTS calls (run INTEGER, key BLOB, json BLOB, UNIQUE (run, key));
    CREATE TABLE IF NOT EXISTS results (
        run INTEGER, key BLOB, status INTEGER, number INTEGER, json BLOB, UNIQUE (run, key)
    );";

pub struct Sqlite {
    name: String,
    writer: Arc<Mutex<Connection>>,
    /// A long export must not delay commits.
    reader: Arc<Mutex<Connection>>,
    epoch: AtomicU64,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let name = format!("the checkpoint {}", path.display());
        let failed = |error| unavailable(&name, &error);
        let (writer, reader) = (connect(path).map_err(failed)?, connect(path).map_err(failed)?);
        let found: u32 =
            writer.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(failed)?;
        if found > FORMAT {
            return Err(StoreError::Newer { store: name, found });
        }
        if found == 0 {
            let setup = format!(
                "PRAGMA journal_mode = WAL; BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT;"
            );
            writer.execute_batch(&setup).map_err(failed)?;
        }
        let shared = |connection| Arc::new(Mutex::new(connection));
        Ok(Self { name, writer: shared(writer), reader: shared(reader), epoch: AtomicU64::new(0) })
    }

    async fn with<T: Send + 'static>(
        &self,
        connection: &Arc<Mutex<Connection>>,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let connection = Arc::clone(connection);
        let task = move || work(&mut connection.lock().unwrap_or_else(PoisonError::into_inner));
        match tokio::task::spawn_blocking(task).await {
            Ok(result) => result.map_err(|error| unavailable(&self.name, &error)),
            Err(error) => Err(unavailable(&self.name, &error)),
        }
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
            let sql = "UPDATE epoch SET epoch = epoch + 1 RETURNING epoch";
            connection.query_row(sql, [], |row| row.get::<_, i64>(0))
        };
        let epoch = self.with(&self.writer, raise).await? as u64;
        self.epoch.store(epoch, Ordering::Relaxed);
        Ok(epoch)
    }

    async fn load(&self) -> Result<Snapshot, StoreError> {
        self.with(&self.reader, |connection| load(&connection.transaction()?)).await
    }

    async fn commit(&self, writes: Arc<Vec<Write>>) -> Result<(), StoreError> {
        let mine = self.epoch.load(Ordering::Relaxed) as i64;
        let commit = move |connection: &mut Connection| {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let epoch: i64 = transaction
                .prepare_cached("SELECT epoch FROM epoch")?
                .query_row([], |row| row.get(0))?;
            if epoch != mine {
                return Ok(false);
            }
            writes.iter().try_for_each(|write| apply(&transaction, write))?;
            transaction.commit().map(|()| true)
        };
        match self.with(&self.writer, commit).await? {
            true => Ok(()),
            false => Err(StoreError::Fenced(self.name.clone())),
        }
    }

    async fn read(
        &self,
        run: RunId,
        table: Table,
        keys: Vec<Digest>,
    ) -> Result<Vec<Option<Bytes>>, StoreError> {
        let sql = match table {
            Table::Calls => "SELECT json FROM calls WHERE run = ? AND key = ?",
            Table::Results => "SELECT json FROM results WHERE run = ? AND key = ?",
        };
        self.with(&self.reader, move |connection| {
            let transaction = connection.transaction()?;
            let mut select = transaction.prepare_cached(sql)?;
            let json = |row: &rusqlite::Row| row.get::<_, Vec<u8>>(0).map(Bytes::from);
            keys.iter()
                .map(|key| select.query_row(params![run as i64, key.0], json).optional())
                .collect()
        })
        .await
    }
}

fn apply(transaction: &Transaction, write: &Write) -> rusqlite::Result<()> {
    let execute = |sql, values: &[&dyn rusqlite::ToSql]| {
        transaction.prepare_cached(sql)?.execute(values).map(drop)
    };
    match write {
        Write::Call { run, key, reply } => {
            execute("REPLACE INTO calls VALUES (?, ?, ?)", params![*run as i64, key.0, &reply[..]])
        }
        Write::Result { run, key, mark, outcome } => {
            let (status, number) = mark.encode();
            let values = params![*run as i64, key.0, status, number, &outcome[..]];
            execute("REPLACE INTO results VALUES (?, ?, ?, ?, ?)", values)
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

fn load(transaction: &Transaction) -> rusqlite::Result<Snapshot> {
    let mut snapshot = Snapshot::new();
    let mut each = |sql, add: fn(&mut super::StoredRun, &rusqlite::Row) -> rusqlite::Result<()>| {
        let mut select = transaction.prepare(sql)?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            add(snapshot.entry(row.get::<_, i64>(0)? as RunId).or_default(), row)?;
        }
        Ok::<(), rusqlite::Error>(())
    };
    each("SELECT run, name, json FROM documents", |run, row| {
        run.documents.insert(row.get(1)?, row.get::<_, Vec<u8>>(2)?.into());
        Ok(())
    })?;
    each("SELECT run, key FROM calls", |run, row| {
        run.calls.insert(Digest(row.get(1)?));
        Ok(())
    })?;
    each("SELECT run, key, status, number FROM results", |run, row| {
        run.marks.insert(Digest(row.get(1)?), Mark::decode(row.get(2)?, row.get(3)?));
        Ok(())
    })?;
    Ok(snapshot)
}

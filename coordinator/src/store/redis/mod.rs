//! The checkpoint in Redis.
//!
//! Under `evalsweep:NAMESPACE:` stand the hash `meta`, the set `runs`, and for each run the hashes
//! `documents`, `calls` and `results`. The strings `call-index` and `result-index` list the keys
//! of the last two in fixed-size records, so that a restart reads a few bytes for each.

mod connection;
mod leadership;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use backon::Retryable;
use bytes::Bytes;
use evalsweep_core::Digest;

use foldhash::{HashMap, HashSet};
use redis::{FromRedisValue, Script, cmd};
use tokio::sync::Mutex;

use self::{
    connection::{Address, Connection},
    leadership::Leadership,
};
use super::{FORMAT, ResultMeta, Snapshot, Store, StoreError, StoredRun, Table, Write};
use crate::RunId;

const PARTS: [&str; 5] = ["documents", "calls", "results", "call-index", "result-index"];

/// With `appendfsync everysec` a crash loses up to two seconds of commits, and a failover about as
/// much. Those are kept this long, and written again if Redis comes back without them.
const KEEP_COMMITS: Duration = Duration::from_secs(10);

/// A larger commit is sent ahead in pieces, each of which is progress that a break does not undo.
const LARGEST_COMMIT_BYTES: usize = 1 << 20;
const PIECE_BYTES: usize = 256 << 10;
/// After this, the pieces of a coordinator that died are removed.
const KEEP_PIECES_SECONDS: i64 = 86_400;

/// Lua unpacks fewer than 8,000 values at once.
const FIELDS_PER_COMMAND: usize = 1000;

pub struct Redis {
    /// Holds no password.
    name: String,
    prefix: String,
    connection: Connection,
    leadership: Leadership,
    script: Script,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    epoch: u64,
    /// The sequence number of the last of `recent`.
    sequence: i64,
    recent: VecDeque<(Instant, Arc<Vec<Write>>)>,
}

impl Redis {
    pub async fn open(url: &str, namespace: &str, plaintext: bool) -> Result<Self, StoreError> {
        let address = Address::parse(url, plaintext)?;
        let prefix = format!("evalsweep:{namespace}:");
        let store = Self {
            name: address.name.clone(),
            leadership: Leadership {
                connection: Connection::to(address.clone()),
                meta: format!("{prefix}meta"),
            },
            connection: Connection::to(address),
            prefix,
            script: Script::new(include_str!("commit.lua")),
            log: Mutex::default(),
        };
        // Some hosted services refuse `INFO`. One that is down is reported just below.
        let info: String = store.query(&cmd("INFO")).await.unwrap_or_default();
        if info.contains("cluster_enabled:1") {
            return Err(StoreError::Cluster(store.name));
        } else if info.contains("_mode:sentinel") {
            return Err(StoreError::RedisUrl("it is a Sentinel's".into()));
        }
        match store.query(cmd("HGET").arg(store.key("meta")).arg("format")).await? {
            Some(found) if found > FORMAT => Err(StoreError::Newer { store: store.name, found }),
            _ => Ok(store),
        }
    }

    /// Reads `INFO`, since hosted Redis services disable `CONFIG`.
    pub async fn check_durability(&self) -> Result<(), StoreError> {
        let info: String = self.query(&cmd("INFO")).await.unwrap_or_default();
        let field = |name| info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        // The `volatile-` policies evict only keys that expire, and ours do not.
        let risk = match field("maxmemory_policy").filter(|policy| policy.starts_with("allkeys")) {
_ if field("aof_enabled") == Some("0") => "keeps no append-only file, so its crash would lose paid replies; start it with `--appendonly yes`".to_owned(),
Some(policy) => format!("may evict paid replies (`{policy}`); start it with `--maxmemory-policy noeviction`"),
None => return Ok(()),
};
        Err(StoreError::Volatile { store: self.name.clone(), risk })
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn run_key(&self, run: RunId, part: &str) -> String {
        format!("{}{run}:{part}", self.prefix)
    }

    async fn query<T: FromRedisValue>(&self, command: &redis::Cmd) -> Result<T, StoreError> {
        self.connection.query(command).await
    }

    async fn begin_epoch(&self, epoch: u64) -> Result<u64, StoreError> {
        let sequence: Option<i64> =
            self.query(cmd("HGET").arg(self.key("meta")).arg("sequence")).await?;
        *self.log.lock().await = Log { epoch, sequence: sequence.unwrap_or(0), ..Log::default() };
        Ok(epoch)
    }

    /// Sends the pieces that Redis lacks, and returns how many there are in all.
    async fn stage(&self, key: &str, writes: &[Write]) -> Result<usize, StoreError> {
        let mut bytes = Vec::new();
        self.encode(writes, &mut |words| {
            for word in [words.len().to_string().as_bytes()].iter().chain(words) {
                bytes.extend((word.len() as u32).to_le_bytes());
                bytes.extend_from_slice(word);
            }
        });
        let sent: usize = self.query(cmd("HLEN").arg(key)).await?;
        for (piece, number) in bytes.chunks(PIECE_BYTES).zip(1usize..).skip(sent) {
            let mut commands = redis::pipe();
            commands.hset(key, number, piece).expire(key, KEEP_PIECES_SECONDS);
            self.connection
                .run(|mut connection| async move { commands.exec_async(&mut connection).await })
                .await?;
        }
        Ok(bytes.len().div_ceil(PIECE_BYTES))
    }

    /// Returns the sequence number that Redis is at afterwards.
    async fn apply(&self, epoch: u64, sequence: i64, writes: &[Write]) -> Result<i64, StoreError> {
        let pieces = self.key(&format!("pieces:{epoch}:{sequence}"));
        let mut call = self.script.key(self.key("meta"));
        call.key(&pieces).arg(epoch).arg(sequence);
        if writes.iter().map(Write::bytes).sum::<usize>() > LARGEST_COMMIT_BYTES {
            call.arg(self.stage(&pieces, writes).await?);
        } else {
            call.arg(0);
            self.encode(writes, &mut |words| _ = call.arg(words.len()).arg(words));
        }
        match self
            .connection
            .run(|mut connection| async move { call.invoke_async(&mut connection).await })
            .await?
        {
            -1 => Err(StoreError::Fenced(self.name.clone())),
            -2 => Err(StoreError::Lost(self.name.clone())),
            stored => Ok(stored),
        }
    }

    /// Gathers each run's calls and results into a few large commands.
    fn encode(&self, writes: &[Write], command: &mut dyn FnMut(&[&[u8]])) {
        type Gathered<'a> = (Vec<&'a [u8]>, Vec<u8>);
        let mut tables: BTreeMap<(RunId, &str, &str), Gathered> = BTreeMap::new();
        let runs = self.key("runs");
        for write in writes {
            match write {
                Write::Call { run, key, reply } => {
                    let (fields, index) = tables.entry((*run, "calls", "call-index")).or_default();
                    fields.extend([&key.0[..], reply]);
                    index.extend(key.0);
                }
                Write::Result { run, key, meta, outcome } => {
                    let (fields, index) =
                        tables.entry((*run, "results", "result-index")).or_default();
                    let (status, number) = meta.encode();
                    fields.extend([&key.0[..], outcome]);
                    index.extend(key.0.into_iter().chain([status]).chain(number.to_le_bytes()));
                }
                Write::Document { run, name, json } => {
                    let key = self.run_key(*run, "documents");
                    command(&[b"SADD", runs.as_bytes(), run.to_string().as_bytes()]);
                    match json {
                        Some(json) => command(&[b"HSET", key.as_bytes(), name.as_bytes(), json]),
                        None => command(&[b"HDEL", key.as_bytes(), name.as_bytes()]),
                    }
                }
                Write::DeleteRun(run) => {
                    tables.retain(|(owner, ..), _| owner != run);
                    command(&[b"SREM", runs.as_bytes(), run.to_string().as_bytes()]);
                    for part in PARTS {
                        command(&[b"UNLINK", self.run_key(*run, part).as_bytes()]);
                    }
                }
            }
        }
        for ((run, table, index_name), (fields, index)) in tables {
            let key = self.run_key(run, table);
            for fields in fields.chunks(2 * FIELDS_PER_COMMAND) {
                command(&[&[b"HSET", key.as_bytes()], fields].concat());
            }
            command(&[b"APPEND", self.run_key(run, index_name).as_bytes(), &index]);
        }
    }

    /// A table's keys, unless there are as many as expected.
    async fn keys_unless(
        &self,
        run: RunId,
        table: &str,
        expected: usize,
    ) -> Result<Option<HashSet<Digest>>, StoreError> {
        let table = self.run_key(run, table);
        if self.query::<usize>(cmd("HLEN").arg(&table)).await? == expected {
            return Ok(None);
        }
        let keys: Vec<Vec<u8>> = self.query(cmd("HKEYS").arg(&table)).await?;
        Ok(Some(keys.iter().filter_map(|key| Digest::from_bytes(key)).collect()))
    }
}

#[async_trait::async_trait]
impl Store for Redis {
    async fn take_over(&self) -> Result<u64, StoreError> {
        self.begin_epoch(self.leadership.take_over(None).await?).await
    }

    async fn succeed(&self) -> Result<u64, StoreError> {
        let epoch = self.leadership.succeed().await;
        // This connection was idle while it waited, and may have broken unnoticed.
        (|| self.begin_epoch(epoch)).retry(evalsweep_proto::backoff()).await
    }

    async fn lead(&self, epoch: u64) -> StoreError {
        self.leadership.beat(epoch).await
    }

    async fn resign(&self, epoch: u64) {
        self.leadership.resign(epoch).await;
    }

    async fn load(&self) -> Result<Snapshot, StoreError> {
        let mut snapshot = Snapshot::new();
        for run in self.query::<Vec<RunId>>(cmd("SMEMBERS").arg(self.key("runs"))).await? {
            snapshot.insert(run, self.load_run(run).await?);
        }
        Ok(snapshot)
    }

    async fn load_run(&self, run: RunId) -> Result<StoredRun, StoreError> {
        let get = async |part| {
            let index: Option<Vec<u8>> =
                self.query(cmd("GET").arg(self.run_key(run, part))).await?;
            Ok::<_, StoreError>(index.unwrap_or_default())
        };
        let documents: BTreeMap<String, Vec<u8>> =
            self.query(cmd("HGETALL").arg(self.run_key(run, "documents"))).await?;
        let damaged = |name: &str| StoreError::Damaged {
            name: self.run_key(run, name),
            cause: "a record is malformed".into(),
        };
        let mut calls: HashSet<Digest> = match get("call-index").await?.as_chunks() {
            (keys, []) => keys.iter().copied().map(Digest).collect(),
            _ => return Err(damaged("call-index")),
        };
        let result = |record: &[u8]| {
            let [key @ .., status, a, b, c, d] = <[u8; 21]>::try_from(record).ok()?;
            Some((Digest(key), ResultMeta::decode(status, u32::from_le_bytes([a, b, c, d]))?))
        };
        // A later record of a key replaces an earlier one.
        let results = get("result-index").await?.chunks(21).map(result).collect::<Option<_>>();
        let mut results: HashMap<_, _> = results.ok_or_else(|| damaged("result-index"))?;
        // An eviction takes a table or its index, and leaves the other.
        if let Some(held) = self.keys_unless(run, "calls", calls.len()).await? {
            calls = held;
        }
        if let Some(held) = self.keys_unless(run, "results", results.len()).await? {
            results.retain(|key, _| held.contains(key));
        }
        let documents = documents.into_iter().map(|(name, json)| (name, json.into())).collect();
        Ok(StoredRun { documents, calls, results })
    }

    async fn commit(&self, writes: Arc<Vec<Write>>) -> Result<(), StoreError> {
        let mut log = self.log.lock().await;
        let sequence = log.sequence + 1;
        let mut stored = self.apply(log.epoch, sequence, &writes).await?;
        while stored < sequence {
            let lost = (log.sequence - stored) as usize;
            let next = match log.recent.len().checked_sub(lost) {
                Some(index) => log.recent.get(index).map_or(&writes, |(_, writes)| writes),
                None => return Err(StoreError::Lost(self.name.clone())),
            };
            stored = self.apply(log.epoch, stored + 1, next).await?;
        }
        if !writes.is_empty() {
            self.connection.await_replica().await?;
        }
        log.sequence = sequence;
        while log.recent.pop_front_if(|(at, _)| at.elapsed() > KEEP_COMMITS).is_some() {}
        log.recent.push_back((Instant::now(), writes));
        Ok(())
    }

    async fn read(
        &self,
        run: RunId,
        table: Table,
        keys: Vec<Digest>,
    ) -> Result<Vec<Option<Bytes>>, StoreError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let mut command = cmd("HMGET");
        command.arg(match table {
            Table::Calls => self.run_key(run, "calls"),
            Table::Results => self.run_key(run, "results"),
        });
        for key in &keys {
            command.arg(&key.0[..]);
        }
        let values: Vec<Option<Vec<u8>>> = self.query(&command).await?;
        Ok(values.into_iter().map(|value| value.map(Bytes::from)).collect())
    }

    async fn make_room(&self, run: RunId) -> Result<(), StoreError> {
        self.query(cmd("DEL").arg(&["calls", "results"].map(|part| self.run_key(run, part)))).await
    }
}

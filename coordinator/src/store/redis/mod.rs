//! The checkpoint in Redis.
//!
//! Under `evalsweep:NAMESPACE:` stand the hash `meta`, the set `runs`, and for each run the hashes
//! `documents`, `calls` and `results`. The strings `call-index` and `result-index` list the keys
//! of the last two in fixed-size records, so that a restart reads a few bytes for each.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use evalsweep_core::Digest;
use evalsweep_proto::is_loopback;
use foldhash::{HashMap, HashSet};
use redis::{
    Client, ConnectionAddr, FromRedisValue, RedisError, Script,
    aio::{ConnectionManager, ConnectionManagerConfig},
    cmd,
};
use tokio::sync::Mutex;

use super::{FORMAT, ResultMeta, Snapshot, Store, StoreError, StoredRun, Table, Write};
use crate::RunId;

const PARTS: [&str; 5] = ["documents", "calls", "results", "call-index", "result-index"];

/// With `appendfsync everysec` a crash loses up to two seconds of commits, and a failover about as
/// much. Those are kept this long, and written again if Redis comes back without them.
const KEEP_COMMITS: Duration = Duration::from_secs(5);

/// Lua unpacks fewer than 8,000 values at once.
const FIELDS_PER_COMMAND: usize = 1000;

pub struct Redis {
    /// Holds no password.
    name: String,
    prefix: String,
    /// It connects again by itself after a break.
    connection: ConnectionManager,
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

fn unavailable(store: &str, error: &RedisError) -> StoreError {
    let cause = match error.to_string() {
        text if text.contains("OOM") => "it is full; raise its `maxmemory`".to_owned(),
        text => text,
    };
    StoreError::Unavailable { store: store.to_owned(), cause }
}

impl Redis {
    pub async fn open(url: &str, namespace: &str, plaintext: bool) -> Result<Self, StoreError> {
        let client =
            Client::open(url).map_err(|error| StoreError::RedisUrl(error.category().into()))?;
        let name = format!("Redis at {}", client.get_connection_info().addr());
        if !plaintext
            && matches!(client.get_connection_info().addr(), ConnectionAddr::Tcp(host, _) if !is_loopback(host))
        {
            return Err(StoreError::Plaintext(name));
        }
        // Callers retry, and tell the user why they wait.
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(Duration::from_secs(5)))
            .set_response_timeout(Some(Duration::from_secs(10)));
        let connection = ConnectionManager::new_with_config(client, config).await;
        let store = Self {
            connection: connection.map_err(|error| unavailable(&name, &error))?,
            name,
            prefix: format!("evalsweep:{namespace}:"),

            script: Script::new(include_str!("commit.lua")),
            log: Mutex::default(),
        };
        // Some hosted services refuse `INFO`. One that is down is reported just below.
        if store
            .query::<String>(cmd("INFO").arg("cluster"))
            .await
            .is_ok_and(|it| it.contains("cluster_enabled:1"))
        {
            return Err(StoreError::Cluster(store.name));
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
        let result = command.query_async(&mut self.connection.clone()).await;
        result.map_err(|error| unavailable(&self.name, &error))
    }

    /// Returns the sequence number that Redis is at afterwards.
    async fn apply(&self, epoch: u64, sequence: i64, writes: &[Write]) -> Result<i64, StoreError> {
        let mut call = self.script.key(self.key("meta"));
        call.arg(epoch).arg(sequence);
        self.encode(writes, &mut |words| {
            call.arg(words.len()).arg(words);
        });
        let result = call.invoke_async(&mut self.connection.clone()).await;
        match result.map_err(|error| unavailable(&self.name, &error))? {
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
        let meta = self.key("meta");
        self.query::<()>(cmd("HSET").arg(&meta).arg("format").arg(FORMAT)).await?;
        let epoch = self.query(cmd("HINCRBY").arg(&meta).arg("epoch").arg(1)).await?;
        let sequence: Option<i64> = self.query(cmd("HGET").arg(&meta).arg("sequence")).await?;
        *self.log.lock().await = Log { epoch, sequence: sequence.unwrap_or(0), ..Log::default() };
        Ok(epoch)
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

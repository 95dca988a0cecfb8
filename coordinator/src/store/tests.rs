//! One suite for both stores, and what only Redis can do wrong.

use evalsweep_testkit::RedisServer;

use super::*;

fn key(n: u32) -> Digest {
    Digest::of(&n.to_le_bytes())
}

fn document(run: RunId, name: &str, json: Option<&'static str>) -> Write {
    Write::Document { run, name: name.into(), json: json.map(Bytes::from) }
}

fn call(run: RunId, n: u32) -> Write {
    Write::Call { run, key: key(n), reply: format!("reply {n}").into() }
}

fn result(run: RunId, n: u32, meta: ResultMeta) -> Write {
    Write::Result { run, key: key(n), meta, outcome: format!("{meta:?}").into() }
}

fn at(redis: &RedisServer) -> StoreLocation {
    StoreLocation::Redis {
        url: redis.url(),
        namespace: "test".into(),
        plaintext: false,
        volatile: true,
    }
}

async fn taken_over(location: &StoreLocation) -> Arc<dyn Store> {
    let store = open(location).await.unwrap();
    store.take_over().await.unwrap();
    store
}

async fn on_both(check: impl AsyncFn(StoreLocation)) {
    let dir = tempfile::tempdir().unwrap();
    check(StoreLocation::Sqlite(dir.path().join("checkpoint.sqlite"))).await;
    let redis = RedisServer::start(&[]);
    check(at(&redis)).await;
}

#[tokio::test]
async fn what_was_committed_is_there_for_the_next_coordinator() {
    on_both(async |location| {
        let store = taken_over(&location).await;
        let results = [
            ResultMeta::Ok { score: 0.25 },
            ResultMeta::NoAnswer,
            ResultMeta::TooLong { window: 9 },
            ResultMeta::Error { next_attempt: 3 },
        ];
        let mut writes = vec![document(7, "run", Some("{}")), document(7, "gone", Some("1"))];
        writes.extend((0..5000).map(|n| call(7, n)));
        writes.extend((0..).zip(results).map(|(n, meta)| result(7, n, meta)));
        store.commit(writes.into()).await.unwrap();
        store
            .commit(vec![document(7, "gone", None), result(7, 0, ResultMeta::NoAnswer)].into())
            .await
            .unwrap();

        let next = taken_over(&location).await;
        let run = &next.load().await.unwrap()[&7];
        assert_eq!(run.documents, BTreeMap::from([("run".into(), "{}".into())]));
        assert_eq!(run.calls, (0..5000).map(key).collect());
        assert_eq!(
            [0, 2, 3].map(|n| run.results[&key(n)]),
            [ResultMeta::NoAnswer, results[2], results[3]]
        );
        let replies = next.read(7, Table::Calls, vec![key(4999), key(5000)]).await.unwrap();
        assert_eq!(replies, [Some("reply 4999".into()), None]);
        let outcomes = next.read(7, Table::Results, vec![key(0)]).await.unwrap();
        assert_eq!(outcomes, [Some("NoAnswer".into())]);
    })
    .await;
}

#[tokio::test]
async fn an_older_coordinator_cannot_write() {
    on_both(async |location| {
        let (older, newer) = (taken_over(&location).await, taken_over(&location).await);
        let refused = older.commit(vec![document(1, "run", Some("{}"))].into()).await;
        assert!(matches!(refused, Err(StoreError::Fenced(_))), "{refused:?}");
        assert!(newer.load().await.unwrap().is_empty());
    })
    .await;
}

#[tokio::test]
async fn deleting_a_run_leaves_the_others() {
    on_both(async |location| {
        let store = taken_over(&location).await;
        let both = [1, 2].map(|run| [document(run, "run", Some("{}")), call(run, 0)]);
        store.commit(both.concat().into()).await.unwrap();
        store.commit(vec![call(1, 1), Write::DeleteRun(1)].into()).await.unwrap();
        assert_eq!(store.load().await.unwrap().into_keys().collect::<Vec<_>>(), [2]);
        assert_eq!(store.read(1, Table::Calls, vec![key(0), key(1)]).await.unwrap(), [None, None]);
    })
    .await;
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("checkpoint.sqlite");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let redis = RedisServer::start(&[]);
    redis.command(&["HSET", "evalsweep:test:meta", "format", "99"]);
    for location in [StoreLocation::Sqlite(path), at(&redis)] {
        assert!(matches!(open(&location).await, Err(StoreError::Newer { found: 99, .. })));
    }
}

#[tokio::test]
async fn commits_that_redis_lost_in_a_crash_are_written_again() {
    let mut redis = RedisServer::start(&["--appendonly", "no"]);
    let store = taken_over(&at(&redis)).await;
    store.commit(vec![document(1, "run", Some("{}"))].into()).await.unwrap();
    redis.command(&["SAVE"]);
    for n in 0..3 {
        store.commit(vec![call(1, n)].into()).await.unwrap();
    }
    redis.kill();
    let last = Arc::new(vec![call(1, 3)]);
    assert!(matches!(store.commit(last.clone()).await, Err(StoreError::Unavailable { .. })));
    redis.restart();
    store.commit(last).await.unwrap();
    assert_eq!(store.load().await.unwrap()[&1].calls, (0..4).map(key).collect());

    redis.command(&["FLUSHALL"]);
    assert!(matches!(store.commit(Arc::default()).await, Err(StoreError::Lost(_))));
}

#[tokio::test]
async fn a_full_redis_takes_nothing_until_it_has_room() {
    let redis = RedisServer::start(&["--maxmemory-policy", "volatile-lru"]);
    let store = taken_over(&at(&redis)).await;
    redis.command(&["CONFIG", "SET", "maxmemory", "1"]);
    let writes = Arc::new(vec![document(1, "run", Some("{}")), call(1, 0)]);
    assert!(store.commit(writes.clone()).await.unwrap_err().to_string().contains("it is full"));
    redis.command(&["CONFIG", "SET", "maxmemory", "0"]);
    assert!(store.load().await.unwrap().is_empty());
    store.commit(writes).await.unwrap();
    assert_eq!(store.load().await.unwrap()[&1].calls.len(), 1);
}

#[tokio::test]
async fn a_large_commit_goes_in_pieces_and_is_applied_whole() {
    let redis = RedisServer::start(&[]);
    let (store, reply) = (taken_over(&at(&redis)).await, bytes::Bytes::from(vec![b'x'; 100_000]));
    let large = (0..30).map(|n| Write::Call { run: 1, key: key(n), reply: reply.clone() });
    store.commit(Vec::from_iter(large.chain([document(1, "run", Some(""))])).into()).await.unwrap();
    assert_eq!(store.load().await.unwrap()[&1].calls.len(), 30);
    assert_eq!(store.read(1, Table::Calls, vec![key(29)]).await.unwrap(), [Some(reply)]);
    assert_eq!(redis.command(&["KEYS", "*pieces*"]).trim(), "*0");
}

//! Streams a run out of the store a page at a time, so that memory does not grow with the run.

use std::sync::{Arc, atomic::Ordering};

use bytes::Bytes;
use evalsweep_core::Digest;
use evalsweep_proto::{
    PAGE_BYTES,
    v1::{CallsPage, ExportPage, ExportedResult, StoredCall},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::{Service, stopping};
use crate::{
    RunId,
    driver::Urgency,
    engine::UnitRow,
    plan::{Plan, UnitId},
    store::Table,
};

pub type Pages<T> = ReceiverStream<Result<T, Status>>;
type Sink<T> = mpsc::Sender<Result<T, Status>>;

/// How many rows are read at once: at first, and at most.
const FIRST_READ: usize = 8;
const LARGEST_READ: usize = 200;

fn pages<T: Send + 'static, F>(produce: impl FnOnce(Sink<T>) -> F) -> Pages<T>
where
    F: Future<Output = Result<(), Status>> + Send + 'static,
{
    let (sink, stream) = mpsc::channel(2);
    let producer = produce(sink.clone());
    tokio::spawn(async move {
        if let Err(status) = producer.await {
            // Fails only if the client has gone.
            let _ = sink.send(Err(status)).await;
        }
    });
    ReceiverStream::new(stream)
}

/// Sends the rows of keys that the engine has as stored, and tells it of any that are not. A row
/// with no key is sent empty.
async fn send_rows<Name: Copy, Page>(
    service: &Service,
    (run, table): (RunId, Table),
    rows: &[Name],
    key: impl Fn(Name) -> Option<Digest>,
    page: impl Fn(Vec<(Name, Bytes)>) -> Page,
    sink: &Sink<Page>,
) -> Result<(), Status> {
    // In an outage, the latest are still on their way to the store.
    let were_stored = service.store_is_up.load(Ordering::Relaxed);
    let (mut left, mut count, mut lost) = (rows, FIRST_READ, Vec::new());
    while !left.is_empty() {
        let names;
        (names, left) = left.split_at(count.min(left.len()));
        let found = service
            .store
            .read(run, table, names.iter().filter_map(|name| key(*name)).collect())
            .await?;
        let largest = found.iter().flatten().map(Bytes::len).max().unwrap_or(0);
        count = (PAGE_BYTES / largest.max(1)).clamp(1, LARGEST_READ.min(2 * count));
        let (mut rows, mut bytes) = (Vec::new(), 0);
        let mut found = found.into_iter();
        for &name in names {
            let Some(json) = key(name).map_or(Some(Bytes::new()), |_| found.next().flatten())
            else {
                lost.extend(key(name));
                continue;
            };
            if bytes > 0 && bytes + json.len() > PAGE_BYTES {
                sink.send(Ok(page(std::mem::take(&mut rows)))).await.map_err(stopping)?;
                bytes = 0;
            }
            bytes += json.len();
            rows.push((name, json));
        }
        sink.send(Ok(page(rows))).await.map_err(stopping)?;
    }
    if were_stored && !lost.is_empty() {
        tracing::error!(
            "the store has lost {} rows of a run's {table:?}; is it evicting keys?",
            lost.len()
        );
        let forget = move |engine: &mut crate::engine::Engine, _| {
            engine.forget(run, table, lost);
            Ok(())
        };
        service.command(Urgency::EvenInOutage, forget).await?;
    }
    Ok(())
}

/// `kinds` and the bits of `known` are by unit.
pub fn results(
    service: Service,
    reader: (RunId, Arc<()>),
    plan: Arc<Plan>,
    (kinds, known): (Vec<UnitRow>, Bytes),
    heading: ExportPage,
) -> Pages<ExportPage> {
    pages(async move |sink| {
        let (run, _stays_loaded) = reader;
        sink.send(Ok(heading)).await.map_err(stopping)?;
        let units = Vec::from_iter(
            plan.in_output_order().filter(|unit| kinds[unit.index()] != UnitRow::None),
        );
        let page = |rows: Vec<(UnitId, Bytes)>| {
            let exported = |(unit, json): (UnitId, _)| {
                result(&plan, unit, json, kinds[unit.index()] == UnitRow::HalfDone)
            };
            let results = rows.into_iter().map(exported).collect();
            ExportPage { results, ..ExportPage::default() }
        };
        let is_known =
            |unit: usize| known.get(unit / 8).is_some_and(|byte| byte >> (unit % 8) & 1 == 1);
        let key = |unit: UnitId| (!is_known(unit.index())).then(|| plan.units[unit].key);
        send_rows(&service, (run, Table::Results), &units, key, page, &sink).await
    })
}

fn result(plan: &Plan, unit: UnitId, outcome_json: Bytes, half_done: bool) -> ExportedResult {
    let entry = plan.entry(unit);
    ExportedResult {
        unit: unit.raw(),
        cell: Some(plan.units[unit].cell.raw()),
        seed: plan.seed(unit),
        row: entry.row,
        item_hash: entry.content,
        half_done,
        shared_history: plan.shared_history(unit),
        outcome_json,
    }
}

pub fn calls(
    service: Service,
    reader: (RunId, Arc<()>),
    mut keys: Vec<Digest>,
    heading: CallsPage,
) -> Pages<CallsPage> {
    pages(async move |sink| {
        let (run, _stays_loaded) = reader;
        sink.send(Ok(heading)).await.map_err(stopping)?;
        keys.sort_unstable();
        let call = |(key, reply_json): (Digest, Bytes)| StoredCall {
            key: Bytes::copy_from_slice(&key.0),
            reply_json,
        };
        let page = |rows: Vec<_>| CallsPage {
            calls: rows.into_iter().map(call).collect(),
            ..CallsPage::default()
        };
        send_rows(&service, (run, Table::Calls), &keys, Some, page, &sink).await
    })
}

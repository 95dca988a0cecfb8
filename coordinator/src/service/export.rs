//! Streams a run out of the store a page at a time, so that memory does not grow with the run.

use std::sync::Arc;

use bytes::Bytes;
use evalsweep_grid::Digest;
use evalsweep_proto::v1::{CallsPage, ExportPage, ExportedResult, StoredCall};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::stopping;
use crate::{
    RunId,
    plan::{Plan, UnitId},
    store::{Store, Table},
};

pub type Pages<T> = ReceiverStream<Result<T, Status>>;
type Sink<T> = mpsc::Sender<Result<T, Status>>;

/// Fits one message even if every reply is 128,000 tokens long.
const PAGE_ROWS: usize = 200;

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

pub fn results(
    store: Arc<dyn Store>,
    run: RunId,
    plan: Arc<Plan>,
    heading: ExportPage,
) -> Pages<ExportPage> {
    pages(async move |sink| {
        sink.send(Ok(heading)).await.map_err(stopping)?;
        let order: Vec<UnitId> = plan.in_output_order().collect();
        for units in order.chunks(PAGE_ROWS) {
            let keys = units.iter().map(|unit| plan.units[*unit].key).collect();
            let outcomes = store.read(run, Table::Results, keys).await?;
            let results = units
                .iter()
                .zip(outcomes)
                .filter_map(|(unit, json)| Some(result(&plan, *unit, json?)));
            let page = ExportPage { results: results.collect(), ..ExportPage::default() };
            sink.send(Ok(page)).await.map_err(stopping)?;
        }
        Ok(())
    })
}

fn result(plan: &Plan, unit: UnitId, outcome_json: Bytes) -> ExportedResult {
    let (position, entry) = (plan.cell(unit).position, plan.entry(unit));
    ExportedResult {
        dataset: position.dataset as u32,
        model: position.model as u32,
        mode: position.mode as u32,
        seed: plan.seed(unit),
        row: entry.row,
        item_hash: entry.content,
        outcome_json,
    }
}

pub fn calls(store: Arc<dyn Store>, run: RunId, mut keys: Vec<Digest>) -> Pages<CallsPage> {
    pages(async move |sink| {
        keys.sort_unstable();
        for keys in keys.chunks(PAGE_ROWS) {
            let replies = store.read(run, Table::Calls, keys.to_vec()).await?;
            let call = |(key, reply): (&Digest, Option<Bytes>)| {
                Some(StoredCall { key: Bytes::copy_from_slice(&key.0), reply_json: reply? })
            };
            let calls = keys.iter().zip(replies).filter_map(call).collect();
            sink.send(Ok(CallsPage { calls })).await.map_err(stopping)?;
        }
        Ok(())
    })
}

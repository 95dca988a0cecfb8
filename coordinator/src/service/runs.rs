//! The service for clients.

use std::time::Duration;

use bytes::Bytes;
use evalsweep_grid::Digest;
use evalsweep_proto::{
    MAX_CHUNK_BYTES, MAX_RUN_NAME_BYTES, MAX_SPEC_BYTES, PAGE_BYTES,
    v1::{
        CallsPage, ChunkNames, Chunks, ExportPage, Nothing, RunName, RunStatus, StatusRequest,
        StatusResponse, SubmitRequest, UnitKeysPage, runs_server::Runs,
    },
};
use tokio::{sync::oneshot, time::Instant};
use tonic::{Request, Response, Status};

use super::{
    Service, expand,
    export::{self, Pages},
    stopping,
};
use crate::driver::{Input, Watcher};

type Answer<T> = Result<Response<T>, Status>;

const LONGEST_WAIT: Duration = Duration::from_secs(60);

fn check_name(run: &str) -> Result<(), Status> {
    if run.is_empty() || run.len() > MAX_RUN_NAME_BYTES || run.chars().any(char::is_control) {
        let rule =
            format!("a run's name must be 1 to {MAX_RUN_NAME_BYTES} bytes of printable text");
        return Err(Status::invalid_argument(rule));
    }
    Ok(())
}

fn check_size(what: &str, size: usize, most: usize) -> Result<(), Status> {
    match size <= most {
        true => Ok(()),
        false => Err(Status::invalid_argument(format!("{what} is larger than {} MB", most >> 20))),
    }
}

fn digests(names: &ChunkNames) -> Result<Vec<Digest>, Status> {
    check_name(&names.run)?;
    let digests: Option<_> = names.digests.iter().map(|bytes| Digest::from_bytes(bytes)).collect();
    digests.ok_or_else(|| Status::invalid_argument("a digest must be 16 bytes"))
}

#[tonic::async_trait]
impl Runs for Service {
    type ExportStream = Pages<ExportPage>;
    type ExportCallsStream = Pages<CallsPage>;
    type FinishedUnitsStream = tokio_stream::Iter<std::vec::IntoIter<Result<UnitKeysPage, Status>>>;

    async fn missing_chunks(&self, request: Request<ChunkNames>) -> Answer<ChunkNames> {
        let (wanted, run) = (digests(request.get_ref())?, request.into_inner().run);
        let library = run.clone();
        let missing = self.on_disk(move |libraries| libraries.missing(&library, wanted)).await?;
        let digests = missing.iter().map(|digest| Bytes::copy_from_slice(&digest.0)).collect();
        Ok(Response::new(ChunkNames { run, digests }))
    }

    async fn put_chunks(&self, request: Request<Chunks>) -> Answer<Nothing> {
        let Chunks { run, chunks } = request.into_inner();
        check_name(&run)?;
        chunks.iter().try_for_each(|chunk| check_size("a chunk", chunk.len(), MAX_CHUNK_BYTES))?;
        self.on_disk(move |libraries| libraries.put(&run, &chunks)).await?;
        Ok(Response::new(Nothing {}))
    }

    async fn get_chunks(&self, request: Request<ChunkNames>) -> Answer<Chunks> {
        let (wanted, run) = (digests(request.get_ref())?, request.into_inner().run);
        let library = run.clone();
        let chunks = self.on_disk(move |libraries| libraries.page(&library, &wanted)).await?;
        Ok(Response::new(Chunks { run, chunks }))
    }

    async fn submit(&self, request: Request<SubmitRequest>) -> Answer<RunStatus> {
        let SubmitRequest { run, spec_json, fresh } = request.into_inner();
        check_name(&run)?;
        check_size("the grid", spec_json.len(), MAX_SPEC_BYTES)?;
        let library = run.clone();
        let plan = self.on_disk(move |libraries| expand(libraries, &library, spec_json)).await?;
        self.command(move |engine, now| engine.submit(&run, plan, fresh, now))
            .await
            .map(Response::new)
    }

    async fn status(&self, request: Request<StatusRequest>) -> Answer<StatusResponse> {
        let StatusRequest { run, wait_ms } = request.into_inner();
        let until = Instant::now() + Duration::from_millis(wait_ms.into()).min(LONGEST_WAIT);
        let (answer, answered) = oneshot::channel();
        self.inputs.send(Input::Watch(Watcher { run, until, answer })).map_err(stopping)?;
        Ok(Response::new(answered.await.map_err(stopping)??))
    }

    async fn export(&self, request: Request<RunName>) -> Answer<Self::ExportStream> {
        let name = request.into_inner().run;
        let (run, plan, status) =
            self.command(move |engine, now| engine.plan_of(&name, now)).await?;
        Ok(Response::new(export::results(self.store.clone(), run, plan, status)))
    }

    async fn export_calls(&self, request: Request<RunName>) -> Answer<Self::ExportCallsStream> {
        let name = request.into_inner().run;
        let (run, keys) = self.command(move |engine, _| engine.call_keys(&name)).await?;
        Ok(Response::new(export::calls(self.store.clone(), run, keys)))
    }

    async fn finished_units(&self, request: Request<RunName>) -> Answer<Self::FinishedUnitsStream> {
        let name = request.into_inner().run;
        let keys = self.command(move |engine, _| engine.finished_keys(&name)).await?;
        let page = |keys: &[Digest]| {
            Ok(UnitKeysPage { keys: keys.iter().flat_map(|key| key.0).collect() })
        };
        let pages: Vec<_> = keys.chunks(PAGE_BYTES / size_of::<Digest>()).map(page).collect();
        Ok(Response::new(tokio_stream::iter(pages)))
    }

    async fn cancel(&self, request: Request<RunName>) -> Answer<RunStatus> {
        let name = request.into_inner().run;
        self.command(move |engine, now| engine.cancel(&name, now)).await.map(Response::new)
    }

    async fn delete(&self, request: Request<RunName>) -> Answer<Nothing> {
        let name = request.into_inner().run;
        if let Some(library) = self.command(move |engine, now| engine.delete(&name, now)).await? {
            self.on_disk(move |libraries| libraries.remove(&library)).await?;
        }
        Ok(Response::new(Nothing {}))
    }
}

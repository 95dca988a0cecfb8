//! The service for clients.

use std::time::Duration;

use bytes::Bytes;
use evalsweep_core::{Digest, Hasher, SCORING_VERSION};
use evalsweep_proto::{
    MAX_CHUNK_BYTES, MAX_RUN_NAME_BYTES, MAX_SPEC_BYTES, PAGE_BYTES,
    v1::{
        CallKeys, CallsPage, ChunkNames, Chunks, ExportPage, ExportRequest, ImportRequest, Nothing,
        PauseRequest, RunName, RunStatus, StatusRequest, StatusResponse, SubmitRequest,
        UnitKeysPage, runs_server::Runs,
    },
};
use foldhash::HashSet;
use tokio::{sync::oneshot, time::Instant};
use tonic::{Request, Response, Status};

use super::{
    Service, expand,
    export::{self, Pages},
    stopping, text_status,
};
use crate::{
    driver::{
        Input,
        Urgency::{AtOnce, EvenInOutage, OnceStored},
        Watcher,
    },
    engine::{Engine, Import, Submission},
};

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
    type GetCallsStream = Pages<CallsPage>;
    type FinishedUnitsStream = tokio_stream::Iter<std::vec::IntoIter<Result<UnitKeysPage, Status>>>;

    async fn missing_chunks(&self, request: Request<ChunkNames>) -> Answer<ChunkNames> {
        let (wanted, run) = (digests(request.get_ref())?, request.into_inner().run);
        let namespace = run.clone();
        let missing = self
            .on_disk(move |chunk_store| {
                chunk_store.missing(&namespace, wanted).map_err(text_status)
            })
            .await?;
        let digests = missing.iter().map(|digest| Bytes::copy_from_slice(&digest.0)).collect();
        Ok(Response::new(ChunkNames { run, digests }))
    }

    async fn put_chunks(&self, request: Request<Chunks>) -> Answer<Nothing> {
        let Chunks { run, chunks } = request.into_inner();
        check_name(&run)?;
        chunks.iter().try_for_each(|chunk| check_size("a chunk", chunk.len(), MAX_CHUNK_BYTES))?;
        self.on_disk(move |chunk_store| chunk_store.put(&run, &chunks).map_err(text_status))
            .await?;
        Ok(Response::new(Nothing {}))
    }

    async fn get_chunks(&self, request: Request<ChunkNames>) -> Answer<Chunks> {
        let (wanted, run) = (digests(request.get_ref())?, request.into_inner().run);
        let namespace = run.clone();
        let chunks = self
            .on_disk(move |chunk_store| chunk_store.page(&namespace, &wanted).map_err(text_status))
            .await?;
        Ok(Response::new(Chunks { run, chunks }))
    }

    async fn submit(&self, request: Request<SubmitRequest>) -> Answer<RunStatus> {
        let SubmitRequest { run, spec_json, fresh, hold, submission } = request.into_inner();
        check_name(&run)?;
        check_size("the grid", spec_json.len(), MAX_SPEC_BYTES)?;
        let namespace = run.clone();
        // The workers do the scoring, and they are of this version whatever the client is.
        let scoring = Some(SCORING_VERSION);
        let plan =
            self.on_disk(move |chunks| expand(chunks, &namespace, &spec_json, scoring)).await?;
        // The answer says which other runs have paid for its units, and only loaded runs can tell.
        let related = self.command(AtOnce, move |engine, _| Ok((engine.shelved_like(&plan), plan)));
        let (related, plan) = related.await?;
        for name in related {
            self.unshelve(&name).await?;
        }
        let submit = self.on_run(run, OnceStored, move |engine, run, now| {
            let submission = Submission { fresh, hold, id: submission };
            let set_aside_as = engine.submit(run, plan, submission, now)?.unwrap_or_default();
            Ok(RunStatus {
                set_aside_as,
                overlaps: engine.view(now).overlaps(run)?,
                ..engine.view(now).status(run)?
            })
        });
        submit.await.map(Response::new)
    }

    async fn status(&self, request: Request<StatusRequest>) -> Answer<StatusResponse> {
        let StatusRequest { run, wait_ms } = request.into_inner();
        let until = Instant::now() + Duration::from_millis(wait_ms.into()).min(LONGEST_WAIT);
        let (answer, answered) = oneshot::channel();
        self.inputs.send(Input::Watch(Watcher { run, until, answer })).map_err(stopping)?;
        Ok(Response::new(answered.await.map_err(stopping)??))
    }

    async fn export(&self, request: Request<ExportRequest>) -> Answer<Self::ExportStream> {
        let ExportRequest { run, known_plan, known_units } = request.into_inner();
        let read = self.on_run(run, EvenInOutage, |engine, run, now| {
            let view = engine.view(now);
            Ok((view.reader(run)?, view.plan_of(run)?, view.status(run)?, view.unit_rows(run)?))
        });
        let (reader, plan, status, rows) = read.await?;
        let name = Hasher::new("plan")
            .number(reader.0)
            .digest(Digest::of(&plan.spec_json))
            .finish()
            .number();
        let known = if known_plan == name { known_units } else { Bytes::new() };
        let heading = ExportPage {
            plan: name,
            spec_json: plan.spec_json.clone(),
            status: Some(status),
            results: Vec::new(),
        };
        Ok(Response::new(export::results(self.clone(), reader, plan, (rows, known), heading)))
    }

    async fn export_calls(&self, request: Request<RunName>) -> Answer<Self::ExportCallsStream> {
        let read = self.on_run(request.into_inner().run, EvenInOutage, |engine, run, now| {
            let view = engine.view(now);
            Ok((view.reader(run)?, view.call_keys(run)?, view.books(run)?))
        });
        let (reader, keys, books) = read.await?;
        Ok(Response::new(export::calls(self.clone(), reader, keys, books)))
    }

    async fn get_calls(&self, request: Request<CallKeys>) -> Answer<Self::GetCallsStream> {
        let CallKeys { run: name, keys } = request.into_inner();
        let mut keys = Vec::from_iter(keys.as_chunks().0.iter().copied().map(Digest));
        let stored = self.on_run(name, EvenInOutage, move |engine, name, now| {
            let missing =
                HashSet::<_>::from_iter(engine.view(now).missing_calls(name, keys.clone())?);
            keys.retain(|key| !missing.contains(key));
            Ok((engine.view(now).reader(name)?, keys))
        });
        let (reader, keys) = stored.await?;
        Ok(Response::new(export::calls(self.clone(), reader, keys, CallsPage::default())))
    }

    async fn missing_calls(&self, request: Request<CallKeys>) -> Answer<CallKeys> {
        let CallKeys { run, keys } = request.into_inner();
        let (name, keys) = (run.clone(), keys.as_chunks().0.iter().copied().map(Digest).collect());
        let missing = self.on_run(name, EvenInOutage, |engine, run, now| {
            engine.view(now).missing_calls(run, keys)
        });
        Ok(Response::new(CallKeys {
            run,
            keys: missing.await?.iter().flat_map(|key| key.0).collect(),
        }))
    }

    async fn import_calls(&self, request: Request<ImportRequest>) -> Answer<Nothing> {
        let ImportRequest { run, calls, books_json, own, spent_usd } = request.into_inner();
        let checked = calls.into_iter().map(|call| {
            serde_json::from_slice::<evalsweep_core::Reply>(&call.reply_json).ok()?;
            Some((Digest::from_bytes(&call.key)?, call.reply_json))
                .filter(|(_, json)| !json.contains(&b'\n'))
        });
        let calls = checked.collect::<Option<_>>();
        let calls = calls.ok_or_else(|| {
            Status::invalid_argument("a call needs a digest, and a reply as one line of JSON")
        })?;
        let import = Import { calls, books_json, is_own: own, spent_usd };
        self.on_run(run, OnceStored, |engine, run, now| engine.import(run, import, now)).await?;
        Ok(Response::new(Nothing {}))
    }

    async fn finished_units(&self, request: Request<RunName>) -> Answer<Self::FinishedUnitsStream> {
        let name = request.into_inner().run;
        let keys = self
            .on_run(name, EvenInOutage, |engine, run, now| engine.view(now).finished_keys(run))
            .await?;
        let page = |keys: &[Digest]| {
            Ok(UnitKeysPage { keys: keys.iter().flat_map(|key| key.0).collect() })
        };
        let pages: Vec<_> = keys.chunks(PAGE_BYTES / size_of::<Digest>()).map(page).collect();
        Ok(Response::new(tokio_stream::iter(pages)))
    }

    async fn pause(&self, request: Request<PauseRequest>) -> Answer<RunStatus> {
        let PauseRequest { run, models, resume } = request.into_inner();
        let paused = self.on_run(run, EvenInOutage, move |engine, run, now| {
            engine.pause(run, &models, resume, now).and(engine.view(now).status(run))
        });
        paused.await.map(Response::new)
    }

    async fn cancel(&self, request: Request<RunName>) -> Answer<RunStatus> {
        let name = request.into_inner().run;
        self.on_run(name, EvenInOutage, |engine, run, now| {
            engine.cancel(run, now).and(engine.view(now).status(run))
        })
        .await
        .map(Response::new)
    }

    async fn delete(&self, request: Request<RunName>) -> Answer<Nothing> {
        let name = request.into_inner().run;
        let (run, namespace) = self.on_run(name, EvenInOutage, Engine::delete).await?;
        if let Some(namespace) = namespace {
            self.on_disk(move |chunk_store| chunk_store.remove(&namespace).map_err(text_status))
                .await?;
        }
        // If the store is full, the commit that deletes the run waits behind the one that is being
        // refused. So the space is freed directly.
        self.store.make_room(run).await.map_err(|error| {
            Status::resource_exhausted(format!(
                "the run is not deleted yet ({error}); it will be once the store can be written"
            ))
        })?;
        Ok(Response::new(Nothing {}))
    }
}

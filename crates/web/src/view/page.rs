//! What the page may ask.

use std::{io, time::Instant};

use crate::loopback::Server;
use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{Html, IntoResponse, Response},
    routing::{get, post},
};
use evalsweep_client::status;
use evalsweep_results::{CellName, Labels};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::{
    Error, Result, Subject, transcript,
    watcher::{Latest, Shared, Watcher},
};

pub struct Page {
    server: Server,
    watcher: Watcher,
    subject: Subject,
}

/// Cells go by name, since their places change when the grid does.
#[derive(Deserialize)]
struct Query {
    cells: Vec<NamedCell>,
    #[serde(default)]
    words: Vec<String>,
    #[serde(default)]
    row: u32,
    #[serde(default)]
    seed: String,
}

#[derive(Deserialize)]
struct NamedCell {
    dataset: String,
    model: String,
    context_mode: String,
    sweep: Labels,
}

impl Page {
    /// Port 0 is any that is free.
    pub async fn bind(subject: Subject, port: u16) -> Result<Self> {
        Ok(Self {
            watcher: Watcher::start(subject.clone()).await?,
            server: Server::bind(port).await?,
            subject,
        })
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub async fn serve(self, stop: impl Future<Output = ()>) -> io::Result<()> {
        let subject = self.subject;
        let prompts = move |latest: &Latest, cells: &[usize], query: &Query| {
            let row = latest.snapshot.row(
                *cells.first().ok_or(Error::Gone)?,
                query.row,
                query.seed()?.ok_or(Error::Gone)?,
            )?;
            match (&latest.live, &subject) {
                (None, Subject::Fleet(_)) => Err(Error::Gone),
                (Some((remote, _)), _) => transcript::of_run(remote, &latest.snapshot.spec, row),
                (None, Subject::Folder(dir)) => transcript::of_folder(dir, row),
            }
        };
        let guarded = Router::new()
            .route("/status", get(standing))
            .route("/data", get(data))
            .route("/units", post(|state, query| answer(state, query, units)))
            .route("/item", post(|state, query| answer(state, query, item)))
            .route("/pair", post(|state, query| answer(state, query, pair)))
            .route("/hardest", post(|state, query| answer(state, query, hardest)))
            .route("/pause", post(pause))
            .route("/prompts", post(move |state, query| answer(state, query, prompts)))
            .with_state(self.watcher.shared.clone());
        let public = Router::new().route("/", get(Html(evalsweep_plots::live_page())));
        tokio::select! {
            served = self.server.serve(public, guarded, stop) => served,
            () = self.watcher.follow() => Ok(()),
        }
    }
}

impl Query {
    /// Nothing if any will do.
    fn seed(&self) -> Result<Option<u64>> {
        (!self.seed.is_empty()).then(|| self.seed.parse().map_err(|_| Error::Gone)).transpose()
    }
}

async fn standing(State(shared): State<Shared>) -> Json<Value> {
    let mut latest = shared.lock();
    latest.asked_at = Instant::now();
    let live = latest.live.as_ref().map(|(_, answer)| status::to_json(answer));
    Json(
        json!({"version": latest.version, "live": live, "at": latest.live_at, "problem": latest.problem}),
    )
}

async fn data(State(shared): State<Shared>) -> Response {
    ([(CONTENT_TYPE, "application/json")], shared.lock().snapshot.data.clone()).into_response()
}

async fn answer(
    State(shared): State<Shared>,
    Json(query): Json<Query>,
    work: impl FnOnce(&Latest, &[usize], &Query) -> Result<Value> + Send + 'static,
) -> Response {
    let latest = shared.lock().clone();
    let answered = spawn_blocking(move || {
        let place = |NamedCell { dataset, model, context_mode, sweep }: &NamedCell| {
            let name = CellName { dataset, model, context_mode, sweep };
            latest.snapshot.summary.cells.iter().position(|cell| cell.name() == name)
        };
        let cells: Vec<usize> =
            query.cells.iter().map(place).collect::<Option<_>>().ok_or(Error::Gone)?;
        work(&latest, &cells, &query)
    });
    match answered.await.map_err(Error::from).flatten() {
        Ok(value) => Json(value).into_response(),
        Err(error @ Error::Gone) => (StatusCode::NOT_FOUND, error.to_string()).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

fn units(latest: &Latest, cells: &[usize], query: &Query) -> Result<Value> {
    cells.iter().map(|cell| latest.snapshot.units(*cell, &query.words)).collect()
}

fn item(latest: &Latest, cells: &[usize], query: &Query) -> Result<Value> {
    latest.snapshot.item(cells, query.row, query.seed()?)
}

fn pair(latest: &Latest, cells: &[usize], _: &Query) -> Result<Value> {
    Ok(json!(latest.snapshot.pair(cells.try_into().map_err(|_| Error::Gone)?)?))
}

/// Of the first cell's dataset.
fn hardest(latest: &Latest, cells: &[usize], _: &Query) -> Result<Value> {
    Ok(json!(latest.snapshot.hardest(*cells.first().ok_or(Error::Gone)?)?))
}

#[derive(Deserialize)]
struct Pause {
    /// Empty means the whole run.
    models: Vec<String>,
    resume: bool,
}

async fn pause(
    State(shared): State<Shared>,
    Json(Pause { models, resume }): Json<Pause>,
) -> Response {
    let Some((remote, _)) = shared.lock().live.clone() else {
        return (StatusCode::NOT_FOUND, "the run has ended").into_response();
    };
    match remote.pause(models, resume).await {
        Ok(_) => Json(Value::Null).into_response(),
        Err(error) => (StatusCode::CONFLICT, error.to_string()).into_response(),
    }
}

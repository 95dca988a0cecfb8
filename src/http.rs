//! `--http-listen`: metrics and health.

use std::{
    future::IntoFuture,
    net::SocketAddr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Result;
use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use evalsweep_worker::Endpoints;
use tokio::net::TcpListener;

use crate::{
    exit::bad_input,
    prometheus::{Exporter, IdleSeries},
};

/// What `/readyz` reports: not ready, until it is given a flag to follow.
#[derive(Clone, Default)]
pub struct Readiness(Arc<OnceLock<Arc<AtomicBool>>>);

impl Readiness {
    pub fn follow(&self, flag: Arc<AtomicBool>) {
        self.0.get_or_init(|| flag);
    }

    fn answer(&self) -> (StatusCode, &'static str) {
        match self.0.get().is_some_and(|flag| flag.load(Ordering::Relaxed)) {
            true => (StatusCode::OK, "ready\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
        }
    }
}

/// Must come before anything records a metric. Without an address, nothing is recorded.
pub async fn serve(
    address: Option<SocketAddr>,
    idle: IdleSeries,
    endpoints: Option<Arc<Endpoints>>,
) -> Result<Readiness> {
    let readiness = Readiness::default();
    let Some(address) = address else { return Ok(readiness) };
    let listener = TcpListener::bind(address).await;
    let listener =
        listener.map_err(|cause| bad_input(format!("--http-listen {address}: {cause}")))?;
    let metrics = Exporter::install(idle)?;
    let probed = readiness.clone();
    let text = [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    let of_servers = text.clone();
    let routes = Router::new()
        .route("/metrics", get(async move || (text, metrics.render())))
        .route(
            "/metrics/servers",
            get(async move || {
                (of_servers, endpoints.map(|it| it.server_metrics()).unwrap_or_default())
            }),
        )
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(move || std::future::ready(probed.answer())));
    tracing::info!("serving metrics and health on http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(readiness)
}

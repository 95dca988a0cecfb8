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
use evalsweep_coordinator::{Coordinator, MetricsSource};
use evalsweep_worker::Endpoints;
use tokio::net::TcpListener;

use crate::{exit::bad_input, prometheus::Exporter};

/// What the pages report on. They are served from the start, and say "not ready" until it is set.
#[derive(Clone, Default)]
pub struct Monitored {
    ready: Arc<OnceLock<Arc<AtomicBool>>>,
    coordinator: Arc<OnceLock<MetricsSource>>,
}

impl Monitored {
    pub fn follow_coordinator(&self, coordinator: &Coordinator) {
        self.follow(coordinator.readiness());
        self.coordinator.get_or_init(|| coordinator.metrics());
    }

    async fn metrics(&self, exporter: Exporter) -> String {
        let coordinator = match self.coordinator.get() {
            Some(source) => source.read().await,
            None => None,
        };
        tokio::task::spawn_blocking(move || exporter.render(coordinator)).await.unwrap_or_default()
    }

    pub fn follow(&self, flag: Arc<AtomicBool>) {
        self.ready.get_or_init(|| flag);
    }

    fn answer(&self) -> (StatusCode, &'static str) {
        match self.ready.get().is_some_and(|flag| flag.load(Ordering::Relaxed)) {
            true => (StatusCode::OK, "ready\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
        }
    }
}

/// Must come before anything records a metric. Without an address, nothing is recorded.
pub async fn serve(
    address: Option<SocketAddr>,

    endpoints: Option<Arc<Endpoints>>,
) -> Result<Monitored> {
    let monitored = Monitored::default();
    let Some(address) = address else { return Ok(monitored) };
    let listener = TcpListener::bind(address).await;
    let listener =
        listener.map_err(|cause| bad_input(format!("--http-listen {address}: {cause}")))?;
    let metrics = Exporter::install()?;
    let (probed, scraped) = (monitored.clone(), monitored.clone());
    let text = [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    let of_servers = text.clone();
    let routes = Router::new()
        .route("/metrics", get(async move || (text, scraped.metrics(metrics).await)))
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
    Ok(monitored)
}

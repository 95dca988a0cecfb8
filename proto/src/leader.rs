//! A connection to whichever of several coordinators leads. The others do not listen.

use std::{future::poll_fn, sync::Arc, time::Duration};

use futures::future::select_ok;
use tokio::sync::Mutex;
use tonic::{
    Status,
    body::Body,
    codegen::{BoxFuture, Context, Poll, Service, StdError, http},
    transport::{Channel, Endpoint},
};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

/// A frozen coordinator still accepts connections, so only an answer counts.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Leader {
    endpoints: Arc<[Endpoint]>,
    found: Arc<Mutex<Option<Channel>>>,
}

impl Leader {
    pub(crate) fn among(endpoints: Arc<[Endpoint]>) -> Self {
        let only = endpoints.first().filter(|_| endpoints.len() == 1).map(Endpoint::connect_lazy);
        Self { endpoints, found: Arc::new(only.into()) }
    }

    async fn channel(&self) -> Result<Channel, Status> {
        let mut found = self.found.lock().await;
        if let Some(channel) = &*found {
            return Ok(channel.clone());
        }
        let probes = self.endpoints.iter().map(|endpoint| Box::pin(probe(endpoint.connect_lazy())));
        let (channel, _) = select_ok(probes).await?;
        Ok(found.insert(channel).clone())
    }
}

async fn probe(channel: Channel) -> Result<Channel, Status> {
    let mut health = HealthClient::new(channel.clone());
    let answer =
        tokio::time::timeout(PROBE_TIMEOUT, health.check(HealthCheckRequest::default())).await;
    answer.map_err(|_| Status::unavailable("no coordinator answers"))?.map(|_| channel)
}

impl Service<http::Request<Body>> for Leader {
    type Response = http::Response<Body>;
    type Error = StdError;
    type Future = BoxFuture<Self::Response, StdError>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), StdError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let leader = self.clone();
        Box::pin(async move {
            let mut channel = leader.channel().await?;
            let response = async {
                poll_fn(|context| channel.poll_ready(context)).await?;
                channel.call(request).await
            };
            let response = response.await;
            if response.is_err() && leader.endpoints.len() > 1 {
                *leader.found.lock().await = None;
            }
            Ok(response?)
        })
    }
}

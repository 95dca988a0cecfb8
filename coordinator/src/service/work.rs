//! A worker's stream, joined to the driver.

use std::{sync::atomic::Ordering, time::Duration};

use evalsweep_core::Digest;
use evalsweep_proto::{
    PROTOCOL,
    v1::{CallName, CallReply, Orders, Reports, report::Kind, work_server::Work},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Service, stopping};
use crate::{driver::Input, store::Table};

const BEATS_PER_LEASE: u32 = 15;

/// A worker that hears nothing sends a ping, which on a slow link waits behind its replies. This
/// gives it something to hear, for as long as the driver keeps the session.
async fn beat(sink: mpsc::WeakUnboundedSender<Result<Orders, Status>>, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        if sink.upgrade().is_none_or(|sink| sink.send(Ok(Orders::default())).is_err()) {
            return;
        }
    }
}

#[tonic::async_trait]
impl Work for Service {
    type SessionStream = UnboundedReceiverStream<Result<Orders, Status>>;

    async fn session(
        &self,
        request: Request<Streaming<Reports>>,
    ) -> Result<Response<Self::SessionStream>, Status> {
        let mut stream = request.into_inner();
        let first = stream.message().await?.unwrap_or_default();
        match first.reports.first().and_then(|report| report.kind.as_ref()) {
            Some(Kind::Hello(hello)) if hello.protocol == PROTOCOL => {}
            Some(Kind::Hello(hello)) => {
                return Err(Status::failed_precondition(format!(
                    "the worker speaks protocol {} and the coordinator {PROTOCOL}; \
                     run the same version of evalsweep on both",
                    hello.protocol
                )));
            }
            _ => return Err(Status::invalid_argument("a session must start with Hello")),
        }
        let session = self.sessions.fetch_add(1, Ordering::Relaxed);
        let ((sink, orders), inputs) = (mpsc::unbounded_channel(), self.inputs.clone());
        tokio::spawn(beat(sink.downgrade(), self.lease / BEATS_PER_LEASE));
        inputs.send(Input::Opened(session, sink)).map_err(stopping)?;
        tokio::spawn(async move {
            let mut next = Some(first);
            while next.is_some_and(|reports| inputs.send(Input::Reports(session, reports)).is_ok())
            {
                next = stream.message().await.ok().flatten();
            }
            // Fails only when the coordinator is stopping.
            let _ = inputs.send(Input::Closed(session));
        });
        Ok(Response::new(UnboundedReceiverStream::new(orders)))
    }

    async fn stored_reply(
        &self,
        request: Request<CallName>,
    ) -> Result<Response<CallReply>, Status> {
        let CallName { run, key } = request.into_inner();
        let replies =
            self.store.read(run, Table::Calls, Vec::from_iter(Digest::from_bytes(&key))).await?;
        Ok(Response::new(CallReply {
            reply_json: replies.into_iter().flatten().next().unwrap_or_default(),
        }))
    }
}

//! Keys that expire. They are renewed ahead of time, and serve on while a renewal fails.

use std::time::{Duration, Instant};

use evalsweep_core::{Failure, FailureKind};
use parking_lot::Mutex;
use reqsign_core::{Context, ErrorKind, Signer, SigningCredential, time::Timestamp};

use super::context::PassingFault;

/// While the old keys serve, one call in this time tries to renew them, and waits no longer.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
/// Keys must last until the request has arrived.
const MARGIN: Duration = Duration::from_secs(15);

pub(super) struct Login<K: SigningCredential> {
    context: Context,
    fault: PassingFault,
    state: Mutex<State<K>>,
}

struct State<K: SigningCredential> {
    signer: Signer<K>,
    keys: Option<K>,
    renewed_at: Option<Instant>,
}

impl<K: SigningCredential> Login<K> {
    pub fn new(signer: Signer<K>, context: Context, fault: PassingFault) -> Self {
        Self { context, fault, state: State { signer, keys: None, renewed_at: None }.into() }
    }

    pub async fn sign(&self, head: &mut http::request::Parts) -> Result<(), Failure> {
        let (signer, kept, is_due) = {
            let mut state = self.state.lock();
            let kept = state.keys.clone().filter(|it| it.is_valid_at(Timestamp::now() + MARGIN));
            let is_due = kept.as_ref().is_some_and(|it| !it.is_valid())
                && state.renewed_at.is_none_or(|at| at.elapsed() > RENEWAL_INTERVAL);
            state.renewed_at = is_due.then(Instant::now).or(state.renewed_at);
            (state.signer.clone(), kept, is_due)
        };
        let keys = match kept {
            Some(kept) if is_due => {
                let renewal = tokio::time::timeout(RENEWAL_INTERVAL, self.renew(&signer)).await;
                let renewed =
                    renewal.map_err(|it| it.to_string()).and_then(|it| it.map_err(|it| it.message));
                renewed
                    .inspect_err(|cause| {
                        tracing::warn!("the cloud's keys were not renewed yet: {cause}")
                    })
                    .unwrap_or(kept)
            }
            Some(kept) => kept,
            None => self.renew(&signer).await?,
        };
        signer.sign_with_credential(head, &keys, None).await.map_err(|error| self.failure(&error))
    }

    async fn renew(&self, signer: &Signer<K>) -> Result<K, Failure> {
        let keys = signer.credential_for(None).await.map_err(|error| self.failure(&error))?;
        Ok(self.state.lock().keys.insert(keys).clone())
    }

    /// reqsign's chains turn any fault into "no credentials", so the cause is looked for beside them.
    fn failure(&self, error: &reqsign_core::Error) -> Failure {
        let fault = self.fault.lock().clone();
        let has_worked = self.state.lock().keys.is_some();
        let is_passing = error.is_retryable() || error.kind() == ErrorKind::RateLimited;
        match fault {
            Some(cause) => Failure::new(
                FailureKind::Unreachable,
                format!("no credentials were issued: {cause}"),
            ),
            None if is_passing || has_worked => Failure::new(
                FailureKind::Unreachable,
                format!("no credentials were issued: {error}"),
            ),
            None => {
                Failure::new(FailureKind::Unauthorized, format!("no usable credentials: {error}"))
            }
        }
    }

    pub fn forget(&self) {
        let mut state = self.state.lock();
        (state.signer, state.keys) =
            (state.signer.clone().with_context(self.context.clone()), None);
    }
}

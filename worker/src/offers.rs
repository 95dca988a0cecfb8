//! Keeps the coordinator told which models this worker can reach.

use std::{collections::HashSet, convert::Infallible, time::Duration};

use evalsweep_proto::v1::{Loadable, Offer, Offers, report::Kind};
use evalsweep_providers::Survey;
use parking_lot::Mutex;

use crate::Shared;

const SURVEY_INTERVAL: Duration = Duration::from_secs(2);
/// While a server fills up or loads.
const QUICK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Offering {
    follows_queues: bool,
    current: Mutex<Offers>,
    /// What was last logged. Held through a survey, so that an older one never overwrites a newer.
    problems: tokio::sync::Mutex<Vec<String>>,
    /// The ids of models whose refusal has been logged.
    refused: Mutex<HashSet<String>>,
}

impl Offering {
    pub fn new(follows_queues: bool) -> Self {
        Self { follows_queues, ..Self::default() }
    }

    pub fn is_loading(&self) -> bool {
        self.with_current(|offers| offers.loadable.iter().any(|model| model.loading > 0))
    }

    /// While other workers serve the model, this log line is the only sign that this one cannot.
    pub fn note_refusal(&self, model_id: &str, reason: &str) {
        if self.refused.lock().insert(model_id.to_owned()) {
            tracing::warn!("this worker stops calling {model_id}: {reason}");
        }
    }

    /// No change is reported while `use_them` runs.
    pub fn with_current<T>(&self, use_them: impl FnOnce(&mut Offers) -> T) -> T {
        use_them(&mut self.current.lock())
    }
}

pub async fn watch(shared: &Shared) -> Infallible {
    let (mut is_changing, mut surveyed_at) = (true, tokio::time::Instant::now());
    loop {
        tokio::time::sleep(QUICK_INTERVAL).await;
        let has_queues = shared.offering.with_current(|offers| offers.extra_slots > 0);
        if is_changing
            || shared.endpoints.has_edited_program()
            || surveyed_at.elapsed() >= SURVEY_INTERVAL
            || (has_queues && shared.outbox.unfinished().calls_and_jobs > 0)
        {
            (is_changing, surveyed_at) = (refresh(shared).await, tokio::time::Instant::now());
        }
    }
}

/// Returns whether the next survey is due soon.
pub async fn refresh(shared: &Shared) -> bool {
    let mut logged = shared.offering.problems.lock().await;
    let Survey { offers, problems, gpus, queue_room, is_changing } =
        shared.endpoints.survey().await;
    let problems: Vec<String> = problems.into_iter().map(|problem| problem.message).collect();
    problems.iter().filter(|new| !logged.contains(new)).for_each(|new| tracing::warn!("{new}"));
    *logged = problems;

    let offer = |offer: evalsweep_providers::Offer| Offer {
        scope: offer.scope,
        window: offer.window.unwrap_or(0),
        capacity: offer.capacity.unwrap_or(0),
        cache_tokens: offer.cache_tokens.unwrap_or(0),
        server: offer.server,
        shares_running: offer.shares_running,
        weights: offer.weights,
        cache_hit_share: offer.cache_hit_share,
    };
    let loadable = |model: evalsweep_providers::Loadable| Loadable {
        id: model.id,
        weights: model.weights,
        gpus: model.gpus,
        adapter_of: model.adapter_of,
        ready: model.ready,
        loading: model.loading,
        load_seconds: model.load_seconds.filter(|seconds| *seconds > 0),
        failure: model.failure,
        window: model.window.unwrap_or(0),
    };
    let offers = Offers {
        offers: offers.into_iter().map(offer).collect(),
        extra_slots: if shared.offering.follows_queues { queue_room } else { 0 },
        gpus: gpus.count,
        loadable: gpus.models.into_iter().map(loadable).collect(),
    };
    shared.offering.with_current(|current| {
        if *current != offers {
            let scopes: Vec<&str> =
                offers.offers.iter().map(|offer| offer.scope.as_str()).collect();
            tracing::debug!("serving {}", scopes.join(", "));
            *current = offers.clone();
            shared.outbox.report(Kind::Offers(offers));
        }
    });
    is_changing
}

/// The window that a server of this worker reports for a model.
pub fn window(shared: &Shared, model_id: &str) -> Option<u32> {
    let of_model =
        |offers: &mut Offers| Some(offers.offers.iter().find(|o| o.scope == model_id)?.window);
    shared.offering.with_current(of_model)
}

//! Keeps the coordinator told which models this worker can reach.

use std::{
    collections::HashSet,
    convert::Infallible,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use evalsweep_proto::v1::{Offer, Offers, report::Kind};

use crate::Shared;

const SURVEY_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Offering {
    current: Mutex<Offers>,
    /// What was last logged. Held through a survey, so that an older one never overwrites a newer.
    problems: tokio::sync::Mutex<Vec<String>>,
    /// The ids of models whose refusal has been logged.
    refused: Mutex<HashSet<String>>,
}

impl Offering {
    /// While other workers serve the model, this outbox is the only sign that this one cannot.
    pub fn note_refusal(&self, model_id: &str, reason: &str) {
        if self.refused.lock().unwrap_or_else(PoisonError::into_inner).insert(model_id.to_owned()) {
            tracing::warn!("this worker stops calling {model_id}: {reason}");
        }
    }

    /// No change is reported while `use_them` runs.
    pub fn with_current<T>(&self, use_them: impl FnOnce(&mut Offers) -> T) -> T {
        use_them(&mut self.current.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub async fn watch(shared: &Shared) -> Infallible {
    loop {
        tokio::time::sleep(SURVEY_INTERVAL).await;
        refresh(shared).await;
    }
}

pub async fn refresh(shared: &Shared) {
    let mut logged = shared.offering.problems.lock().await;
    let survey = shared.endpoints.survey().await;
    let problems: Vec<String> =
        survey.problems.into_iter().map(|problem| problem.message).collect();
    problems.iter().filter(|new| !logged.contains(new)).for_each(|new| tracing::warn!("{new}"));
    *logged = problems;

    let offer = |offer: evalsweep_endpoints::Offer| Offer {
        scope: offer.scope,
        window: offer.window.unwrap_or(0),
        capacity: offer.capacity.unwrap_or(0),
        cache_tokens: offer.cache_tokens.unwrap_or(0),
    };
    let offers = Offers { offers: survey.offers.into_iter().map(offer).collect() };
    shared.offering.with_current(|current| {
        if *current != offers {
            let scopes: Vec<&str> =
                offers.offers.iter().map(|offer| offer.scope.as_str()).collect();
            tracing::debug!("serving {}", scopes.join(", "));
            *current = offers.clone();
            shared.outbox.report(Kind::Offers(offers));
        }
    });
}

/// The window that a server of this worker reports for a model.
pub fn window(shared: &Shared, model_id: &str) -> Option<u32> {
    let of_model =
        |offers: &mut Offers| Some(offers.offers.iter().find(|o| o.scope == model_id)?.window);
    shared.offering.with_current(of_model)
}

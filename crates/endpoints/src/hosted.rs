//! A provider's account, set up from its usual variables.

use crate::{
    Attempt, Response, SetupError,
    http::{self, Env, Remote},
    providers::Provider,
    wire::{self, Call, Dialect, Vendor},
};

const AZURE_VERSION_VARIABLES: &[&str] = &["OPENAI_API_VERSION", "AZURE_API_VERSION"];
/// A version that has the Responses API as well as chat.
const AZURE_DEFAULT_VERSION: &str = "2025-04-01-preview";

pub(crate) struct Hosted {
    pub provider: &'static Provider,
    pub remote: Remote,
}

impl Hosted {
    pub fn new(provider: &'static Provider, env: &Env) -> Result<Self, SetupError> {
        let endpoint = provider.name.to_owned();
        if http::variable(env, provider.key_variables).is_none() {
            let variable = provider.key_variables.join(" or ");
            return Err(SetupError::MissingKey { endpoint, variable });
        }
        let variables = provider.address_variables.join(" or ");
        let default = provider.default_address.map(|address| (&*variables, address));
        let Some((variable, address)) = http::variable(env, provider.address_variables).or(default)
        else {
            return Err(SetupError::MissingAddress { endpoint, variable: variables });
        };
        let mut base = http::parse_url(address)
            .map_err(|reason| SetupError::Variable { variable: variable.into(), reason })?;
        if let Some(segment) = provider.api_segment
            && http::last_segment(&base) != Some(segment)
        {
            base = http::joined(&base, &[segment]);
        }
        if provider.dialect == Dialect::Chat(Vendor::Azure) && base.query().is_none() {
            let version = http::variable(env, AZURE_VERSION_VARIABLES);
            let version = version.map_or(AZURE_DEFAULT_VERSION, |(_, version)| version);
            base.query_pairs_mut().append_pair("api-version", version);
        }
        let remote = Remote::new(base, env, provider.key_variables, provider.key_header)?;
        Ok(Self { provider, remote: remote.with_headers(provider.headers) })
    }

    pub async fn call(&self, attempt: Attempt<'_>) -> Response {
        let format = self.provider.dialect.format(attempt.model, &attempt.request.want);
        let limits = self.provider.limit_headers;
        wire::exchange(&self.remote, format, &Call::of(attempt), attempt.timeout, limits).await
    }
}

//! A provider's account, set up from its usual variables.

use evalsweep_core::{FailureKind, Model, Tier, provider::Provider};
use reqwest::Url;

use crate::{
    Attempt, Response, SetupError, clouds,
    http::{self, Env, Remote},
    wire::{self, Dialect, Format, Vendor, WireCall},
};

const AZURE_VERSION_VARIABLES: &[&str] = &["OPENAI_API_VERSION", "AZURE_API_VERSION"];
/// A version that has the Responses API as well as chat.
const AZURE_DEFAULT_VERSION: &str = "2025-04-01-preview";

pub struct Hosted {
    pub provider: &'static Provider,
    pub remote: Remote,
}

impl Hosted {
    pub fn new(provider: &'static Provider, env: &Env) -> Result<Self, SetupError> {
        let (base, credentials) = match provider.dialect {
            Dialect::Converse => clouds::bedrock(provider, env)?,
            Dialect::Vertex => clouds::vertex(provider, env)?,
            _ => (address_with_key(provider, env)?, None),
        };
        let mut remote = Remote::new(base, env, provider.key_variables, provider.key_header)?;
        remote.credentials = credentials;
        Ok(Self { provider, remote: remote.with_headers(provider.headers) })
    }

    /// Finds what would make every call to the model fail, without the network.
    pub fn check(&self, model: &Model) -> Result<(), String> {
        if self.provider.dialect == Dialect::Vertex
            && model.tier == Tier::Flex
            && self.remote.is_regional()
        {
            return Err("Vertex AI serves the flex tier only in the location `global`; change VERTEXAI_LOCATION, \
                        or give the model `tier = \"standard\"`".into());
        }
        wire::check(self.provider.dialect, model)
    }

    pub async fn call(&self, attempt: Attempt<'_>) -> Response {
        let format =
            Format::of(self.provider.dialect, attempt.model, attempt.request.is_embedding());
        let send = || wire::exchange(&self.remote, format, WireCall::of(attempt), attempt.timeout);
        let response = send().await;
        match (&response.result, &self.remote.credentials) {
            (Err(error), Some(credentials)) if error.kind == FailureKind::Unauthorized => {
                credentials.forget();
                send().await
            }
            _ => response,
        }
    }
}

fn address_with_key(provider: &Provider, env: &Env) -> Result<Url, SetupError> {
    if http::variable(env, provider.key_variables).is_none() {
        let variable = provider.key_variables.join(" or ");
        return Err(SetupError::MissingKey { endpoint: provider.name.to_owned(), variable });
    }
    let (variable, address) = http::address(provider, env)?;
    let mut base =
        http::parse_url(address).map_err(|reason| SetupError::Variable { variable, reason })?;
    let is_azure = provider.dialect == Dialect::Chat(Vendor::Azure);
    if is_azure && http::last_segment(&base) == Some("v1") {
        return Ok(base);
    }
    if let Some(segment) = provider.api_segment
        && http::last_segment(&base) != Some(segment)
    {
        base = http::joined(&base, &[segment]);
    }
    if is_azure && base.query().is_none() {
        let version = http::variable(env, AZURE_VERSION_VARIABLES);
        let version = version.map_or(AZURE_DEFAULT_VERSION, |(_, version)| version);
        base.query_pairs_mut().append_pair("api-version", version);
    }
    Ok(base)
}

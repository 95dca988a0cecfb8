//! Hugging Face's HTTP API.

use std::{fs, io, path::Path, thread::sleep, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::{
    StatusCode, Url,
    blocking::{Client, Response},
};
use serde::Deserialize;
use tempfile::NamedTempFile;

const RETRIES: usize = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// The hub's limits count over five minutes.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// For a connection, and for each read.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error(
        "Hugging Face has no such dataset or revision, or it is private ({0}); check the address, or set HF_TOKEN"
    )]
    Refused(StatusCode),
    #[error(
        "the dataset is gated; accept its terms on its page at Hugging Face, with the account of your token"
    )]
    Gated,
    #[error("Hugging Face answered {0}; try again later")]
    Busy(StatusCode, Option<Duration>),
    #[error("the download failed ({0}); check the network, HF_ENDPOINT and SSL_CERT_FILE")]
    Failed(String),
}

impl ApiError {
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Busy(..) | Self::Failed(_))
    }
}

impl From<reqwest::Error> for ApiError {
    fn from(error: reqwest::Error) -> Self {
        // A storage address holds a signature.
        let error = error.without_url();
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
        Self::Failed(causes.last().map(ToString::to_string).unwrap_or_default())
    }
}

impl From<io::Error> for ApiError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

#[derive(Deserialize)]
pub struct Listing {
    pub sha: String,
    pub siblings: Vec<Sibling>,
    #[serde(default, rename = "cardData")]
    pub card: serde_json::Value,
}

#[derive(Deserialize)]
pub struct Sibling {
    pub rfilename: String,
}

/// The client drops the token when a redirect leads to another host or port.
pub struct Api<'a> {
    client: Client,
    endpoint: Url,
    token: Option<&'a str>,
}

impl<'a> Api<'a> {
    pub fn new(endpoint: &str, token: Option<&'a str>) -> Result<Self, ApiError> {
        // Fails only if a provider is installed already, which serves as well.
        #[allow(deprecated, reason = "ring builds with a C compiler alone")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let endpoint = Url::parse(endpoint).map_err(|error| ApiError::Failed(error.to_string()))?;
        let client = Client::builder().user_agent(concat!("evalsweep/", env!("CARGO_PKG_VERSION")));
        Ok(Self { client: client.timeout(TIMEOUT).build()?, endpoint, token })
    }

    /// A hub that cannot be reached is not waited for, since there may be a copy to fall back on.
    pub fn listing(&self, repo: &str, revision: &str) -> Result<Listing, ApiError> {
        let path = Vec::from_iter(
            ["api", "datasets"].into_iter().chain(repo.split('/')).chain(["revision", revision]),
        );
        retrying(|error| matches!(error, ApiError::Busy(..)), || Ok(self.get(&path)?.json()?))
    }

    /// The file appears at `to` only once it is whole.
    pub fn download(
        &self,
        repo: &str,
        commit: &str,
        name: &str,
        to: &Path,
    ) -> Result<(), ApiError> {
        let path = ["datasets"].into_iter().chain(repo.split('/')).chain(["resolve", commit]);
        let (path, folder) =
            (Vec::from_iter(path.chain(name.split('/'))), to.parent().unwrap_or(to));
        fs::create_dir_all(folder)?;
        retrying(ApiError::may_pass, || {
            let mut file = NamedTempFile::new_in(folder)?;
            self.get(&path)?.copy_to(&mut file)?;
            file.as_file().sync_all()?;
            Ok(file.persist(to).map(drop).map_err(io::Error::from)?)
        })
    }

    fn get(&self, path: &[&str]) -> Result<Response, ApiError> {
        let mut url = self.endpoint.clone();
        url.path_segments_mut()
            .map_err(|()| ApiError::Failed("no address".into()))?
            .pop_if_empty()
            .extend(path);
        let request =
            self.token.into_iter().fold(self.client.get(url), |it, token| it.bearer_auth(token));
        let response = request.send()?;
        let header = |name| response.headers().get(name)?.to_str().ok();
        // As in `"api";r=0;t=22`.
        let until_reset = header("ratelimit")
            .and_then(|it| it.split([';', ',']).find_map(|it| it.trim().strip_prefix("t=")));
        let until_reset =
            until_reset.filter(|_| response.status() == StatusCode::TOO_MANY_REQUESTS);
        let pause = header("retry-after").or(until_reset).and_then(|seconds| seconds.parse().ok());
        let is_gated = header("x-error-code") == Some("GatedRepo");
        match response.status() {
            status if status.is_success() => Ok(response),
            status if status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error() => {
                Err(ApiError::Busy(status, pause.map(Duration::from_secs)))
            }
            _ if is_gated => Err(ApiError::Gated),
            status => Err(ApiError::Refused(status)),
        }
    }
}

fn retrying<T>(
    is_passing: fn(&ApiError) -> bool,
    attempt: impl Fn() -> Result<T, ApiError>,
) -> Result<T, ApiError> {
    let mut pauses =
        ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(RETRIES).build();
    loop {
        let pause = match (attempt(), pauses.next()) {
            (Err(ApiError::Busy(_, Some(asked))), Some(_)) => asked.min(LONGEST_PAUSE),
            (Err(error), Some(pause)) if is_passing(&error) => pause,
            (outcome, _) => return outcome,
        };
        tracing::info!("asking Hugging Face again in {:.0?}", pause);
        sleep(pause);
    }
}

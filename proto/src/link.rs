//! A client's or worker's connection to the coordinator.

use std::{error::Error, fs, io, path::PathBuf, sync::Arc, time::Duration};

use backon::ExponentialBuilder;
use tonic::{
    Code, Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Certificate, ClientTlsConfig, Endpoint},
};

use crate::{
    MAX_MESSAGE_BYTES,
    leader::Leader,
    v1::{runs_client::RunsClient, work_client::WorkClient},
};

pub type RunsStub = RunsClient<InterceptedService<Leader, Bearer>>;
pub type WorkStub = WorkClient<InterceptedService<Leader, Bearer>>;

#[derive(Clone, Default)]
pub struct LinkOptions {
    /// `http://HOST:PORT` or `https://HOST:PORT`; a bare `HOST:PORT` means the former. Those of a
    /// leader and its standbys are parted by commas.
    pub url: String,
    pub token: Option<String>,
    /// A PEM file of certificates to trust in place of the system's.
    pub tls_ca: Option<PathBuf>,
    /// Allows `http://` for another machine.
    pub plaintext: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(
        "`{0}` is not a coordinator's address; write it as http://HOST:PORT or https://HOST:PORT"
    )]
    Url(String),
    #[error("EVALSWEEP_TOKEN holds a character that a header cannot carry; use printable ASCII")]
    Token,
    #[error("cannot read the certificates in {}: {cause}", path.display())]
    Certificates { path: PathBuf, cause: io::Error },
    #[error(
        "{0} is not encrypted, so the token and the data would cross the network in the clear; use \
https://, or pass --plaintext if the network is trusted"
    )]
    Plaintext(String),
    #[error("cannot set up TLS: {0}")]
    Tls(String),
}

/// Connects on first use, and again after any break. Clones share one connection.
#[derive(Clone)]
pub struct Link {
    url: String,
    endpoints: Arc<[Endpoint]>,
    channel: Leader,
    bearer: Bearer,
}

impl Link {
    /// Must be called inside a Tokio runtime.
    pub fn new(options: &LinkOptions) -> Result<Self, LinkError> {
        let with_scheme =
            |url: &str| if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let urls = Vec::from_iter(options.url.split(',').map(str::trim).map(with_scheme));
        let endpoints: Arc<[_]> =
            urls.iter().map(|url| endpoint(url, options)).collect::<Result<_, _>>()?;
        let bearer = Bearer::new(options.token.as_deref())?;
        Ok(Self {
            url: urls.join(","),
            channel: Leader::among(Arc::clone(&endpoints)),
            endpoints,
            bearer,
        })
    }

    /// Another link, whose connections are given up once the coordinator has been silent for this long.
    pub fn with_patience(&self, patience: Duration) -> Self {
        let quick = |it: &Endpoint| {
            it.clone().http2_keep_alive_interval(patience / 2).keep_alive_timeout(patience / 2)
        };
        let endpoints: Arc<[_]> = self.endpoints.iter().map(quick).collect();
        Self { channel: Leader::among(Arc::clone(&endpoints)), endpoints, ..self.clone() }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn runs(&self) -> RunsStub {
        RunsClient::with_interceptor(self.channel.clone(), self.bearer.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Uses a new connection of its own, so that heartbeats never queue behind dataset text.
    pub fn work(&self) -> WorkStub {
        WorkClient::with_interceptor(
            Leader::among(Arc::clone(&self.endpoints)),
            self.bearer.clone(),
        )
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }
}

fn endpoint(url: &str, options: &LinkOptions) -> Result<Endpoint, LinkError> {
    // Pings expose a coordinator that is frozen or cut off, which TCP alone would not.
    let endpoint = Endpoint::from_shared(url.to_owned())
        .ok()
        .filter(|endpoint| matches!(endpoint.uri().scheme_str(), Some("http" | "https")))
        .ok_or_else(|| LinkError::Url(options.url.clone()))?
        .connect_timeout(Duration::from_secs(3))
        .http2_keep_alive_interval(Duration::from_secs(5))
        .keep_alive_timeout(Duration::from_secs(15));
    if url.starts_with("https") {
        let tls = match options.tls_ca.clone() {
            Some(path) => match fs::read(&path) {
                Ok(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
                Err(cause) => return Err(LinkError::Certificates { path, cause }),
            },
            None => ClientTlsConfig::new().with_native_roots(),
        };
        endpoint.tls_config(tls).map_err(|error| LinkError::Tls(root_cause(&error)))
    } else if options.plaintext || endpoint.uri().host().is_some_and(is_loopback) {
        Ok(endpoint)
    } else {
        Err(LinkError::Plaintext(url.to_owned()))
    }
}

#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Bearer {
    fn new(token: Option<&str>) -> Result<Self, LinkError> {
        let Some(token) = token else { return Ok(Self(None)) };
        let mut value: AsciiMetadataValue =
            format!("Bearer {}", token.trim()).parse().map_err(|_| LinkError::Token)?;
        value.set_sensitive(true);
        Ok(Self(Some(value)))
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.0 {
            request.metadata_mut().insert("authorization", value.clone());
        }
        Ok(request)
    }
}

/// Whether a connection to this host stays on the machine, as one to `0.0.0.0` does too.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|it| it.is_loopback() || it.is_unspecified())
}

/// How long to wait between tries to reach the coordinator or its store. It never gives up.
pub fn backoff() -> ExponentialBuilder {
    let (first, longest) = (Duration::from_millis(50), Duration::from_millis(400));
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times()
}

/// Whether the same request may succeed later. A broken connection shows as any of these.
pub fn is_transient(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::Unavailable
            | Code::Unknown
            | Code::Cancelled
            | Code::Internal
            | Code::DeadlineExceeded
    )
}

/// What went wrong, without gRPC's wrapping.
pub fn describe(status: &Status) -> String {
    status.source().map_or_else(|| status.message().to_owned(), root_cause)
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    // rustls words this as a note to programmers, with a link to its manual.
    if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::UnexpectedEof)
    {
        return "the connection was closed".to_owned();
    }
    error.source().map_or_else(|| error.to_string(), root_cause)
}

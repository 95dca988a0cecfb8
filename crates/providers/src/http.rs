//! One address with its key. Every request goes through here, so that a key reaches only that
//! address and no message.

use std::{collections::HashMap, error::Error, net::IpAddr, sync::OnceLock, time::Duration};

use evalsweep_core::{
    Failure, FailureKind,
    provider::{KeyHeader, Provider},
};
use reqwest::{
    Client, Method, NoProxy, Proxy, Request, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};
use serde::de::DeserializeOwned;

use crate::{SetupError, classify, clouds::Credentials, error::excerpt, wire::Refused};

/// Room for the embeddings of 2,048 passages, written out as numbers.
pub const MAX_REPLY_BYTES: usize = 128 << 20;
const MAX_ERROR_CHARS: usize = 600;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// vLLM closes idle connections after 5 s, and a request sent just then would be lost.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub type Env = HashMap<String, String>;

/// The first of these variables that is set and not blank, with its value.
pub fn variable<'a>(env: &'a Env, names: &[&'a str]) -> Option<(&'a str, &'a str)> {
    names.iter().find_map(|name| Some((*name, env.get(*name)?.trim())).filter(|v| !v.1.is_empty()))
}

pub fn parse_url(text: &str) -> Result<Url, String> {
    let example = "write it like http://127.0.0.1:8000/v1";
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err(format!("the address must start with http:// or https://; {example}")),
        Err(error) => Err(format!("the address is no URL ({error}); {example}")),
    }
}

/// A URL without the parts that may be secret.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

/// Each segment is percent-encoded, so none can leave the path or start a query.
pub fn joined(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

pub fn last_segment(url: &Url) -> Option<&str> {
    url.path_segments()?.rfind(|segment| !segment.is_empty())
}

/// Whether a name from a grid or a reply is safe as a segment even if a gateway decodes it.
pub fn is_plain_segment(name: &str) -> bool {
    !matches!(name, "" | ".") && !name.contains("..") && !name.contains(char::is_control)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

pub struct Remote {
    pub base: Url,
    /// In place of a key.
    pub(crate) credentials: Option<Credentials>,
    pub(crate) refused: Refused,
    headers: HeaderMap,
    key: Option<String>,
    key_variable: String,
    proxy: Option<Proxy>,
    /// Built on first use: reading the system's certificates takes longer than a short run.
    client: OnceLock<Result<Client, String>>,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn success(&self) -> Result<&[u8], Failure> {
        match self.status {
            200..=299 => Ok(&self.body),
            status => Err(classify::http_error(status, &self.headers, &self.body)),
        }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        Ok(serde_json::from_slice(self.success()?)?)
    }
}

impl Remote {
    pub fn new(
        base: Url,
        env: &Env,
        key_variables: &[&str],
        key_header: KeyHeader,
    ) -> Result<Self, SetupError> {
        let key = variable(env, key_variables);
        let mut headers = HeaderMap::new();
        if let Some((variable, key)) = key {
            let (name, value) = match key_header {
                KeyHeader::Bearer => (AUTHORIZATION, format!("Bearer {key}")),
                KeyHeader::Named(name) => (HeaderName::from_static(name), key.to_owned()),
            };
            let value = HeaderValue::try_from(value).ok().filter(|_| key.is_ascii());
            let mut value = value.ok_or_else(|| SetupError::Variable {
                variable: variable.into(),
                reason: "it holds a line break or another character that no key has".into(),
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let key_variable = key.map(|key| key.0).or(key_variables.first().copied());
        Ok(Self {
            proxy: proxy_for(&base, env)?,
            base,
            headers,
            credentials: None,
            refused: Refused::default(),
            key: key.map(|key| key.1.to_owned()),
            key_variable: key_variable.unwrap_or_default().to_owned(),
            client: OnceLock::new(),
        })
    }

    pub fn with_headers(mut self, headers: &[(&'static str, &'static str)]) -> Self {
        for (name, value) in headers {
            self.headers.insert(*name, HeaderValue::from_static(value));
        }
        self
    }

    /// The key as OpenAI's format sends it.
    pub(crate) fn bearer(&self) -> Option<HeaderValue> {
        let mut value = HeaderValue::try_from(format!("Bearer {}", self.key.as_ref()?)).ok()?;
        value.set_sensitive(true);
        Some(value)
    }

    /// A path below the API's address.
    pub fn url(&self, segments: &[&str]) -> Url {
        joined(&self.base, segments)
    }

    /// A path beside the API's address: `/health` for `/v1`.
    pub fn sibling(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().pop();
        }
        joined(&url, segments)
    }

    pub async fn get(&self, url: Url, timeout: Duration) -> Result<Answer, Failure> {
        self.send(Request::new(Method::GET, url), timeout).await
    }

    pub async fn delete(&self, url: Url, timeout: Duration) -> Result<(), Failure> {
        self.send(Request::new(Method::DELETE, url), timeout).await?.success().map(drop)
    }

    pub async fn send(&self, request: Request, timeout: Duration) -> Result<Answer, Failure> {
        within(timeout, async { read(self.open(request).await?).await }).await
    }

    /// Hands over a download line by line, so that it is never in memory whole.
    pub async fn get_lines(
        &self,
        url: Url,
        timeout: Duration,
        mut each: impl FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let download = async {
            let mut response = self.open(Request::new(Method::GET, url)).await?;
            if !response.status().is_success() {
                return read(response).await?.success().map(drop);
            }
            let mut line = Vec::new();
            let mut flush = |line: &mut Vec<u8>| {
                let result = if line.trim_ascii().is_empty() { Ok(()) } else { each(line) };
                line.clear();
                result
            };
            while let Some(chunk) = response.chunk().await.map_err(network_error)? {
                for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                    append(&mut line, piece)?;
                    if piece.ends_with(b"\n") {
                        flush(&mut line)?;
                    }
                }
            }
            flush(&mut line)
        };
        within(timeout, download).await
    }

    async fn open(&self, mut request: Request) -> Result<reqwest::Response, Failure> {
        if !self.owns(request.url()) {
            let message = format!("it points to another host, {}", shown(request.url()));
            return Err(Failure::new(FailureKind::Misconfigured, message));
        }
        for (name, value) in &self.headers {
            request.headers_mut().insert(name, value.clone());
        }
        let client = self.client()?;
        if self.base.username().is_empty() {
            return client.execute(request).await.map_err(network_error);
        }
        // The builder turns a URL's user and password into a header.
        let builder = client.request(request.method().clone(), request.url().clone());
        let builder = builder.headers(std::mem::take(request.headers_mut()));
        let builder = request.body_mut().take().into_iter().fold(builder, |b, body| b.body(body));
        builder.send().await.map_err(network_error)
    }

    /// Whether the address is one of a cloud's or OpenAI's regions, which may cost more.
    pub fn is_regional(&self) -> bool {
        let location = self.base.path().split_once("/locations/").map(|(_, rest)| rest);
        location.is_some_and(|it| !it.starts_with("global/"))
            || self.base.host_str().is_some_and(|host| host.ends_with(".api.openai.com"))
    }

    pub fn owns(&self, url: &Url) -> bool {
        url.scheme() == self.base.scheme()
            && url.host_str() == self.base.host_str()
            && url.port() == self.base.port()
    }

    pub fn client(&self) -> Result<&Client, Failure> {
        let client = self.client.get_or_init(|| self.build_client().map_err(|e| root_cause(&e)));
        client.as_ref().map_err(|reason| {
            Failure::new(FailureKind::Misconfigured, format!("cannot set up HTTPS: {reason}"))
        })
    }

    fn build_client(&self) -> reqwest::Result<Client> {
        // Fails only if a provider is installed already, which serves as well.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = Client::builder()
            .user_agent(concat!("evalsweep/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .retry(reqwest::retry::never())
            // On one HTTP/2 connection, calls past its stream limit would queue unseen.
            .http1_only()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .no_proxy();
        match &self.proxy {
            Some(proxy) => builder.proxy(proxy.clone()).build(),
            None if self.base.scheme() == "http" => builder.tls_certs_only([]).build(),
            None => builder.build(),
        }
    }

    /// Makes an error fit to show: says where it came from, and removes the key.
    pub fn explain(&self, error: Failure) -> Failure {
        self.explain_without(error, &[])
    }

    pub fn explain_without(&self, mut error: Failure, secrets: &[String]) -> Failure {
        let mut message = error.message;
        // A placeholder such as `x` is no secret, and removing it would garble the message.
        for secret in
            secrets.iter().chain(&self.key).map(String::as_str).chain(self.base.password())
        {
            if secret.len() >= 6 {
                message = message.replace(secret, "[key]");
            }
        }
        let variable = &self.key_variable;
        let advice = match error.kind {
            FailureKind::Unauthorized | FailureKind::Forbidden
                if let Some(credentials) = &self.credentials =>
            {
                format!(" ({})", credentials.advice())
            }
            FailureKind::NoCredit if self.key.is_none() => {
                " (add credit, or raise the spending limit)".into()
            }
            FailureKind::Unauthorized | FailureKind::Forbidden if self.key.is_none() => {
                format!(" (set {variable})")
            }
            FailureKind::Unauthorized | FailureKind::Forbidden => {
                format!(" (check the key in {variable})")
            }
            FailureKind::NoCredit => {
                format!(" (add credit to the account of {variable}, or raise its spending limit)")
            }
            _ => String::new(),
        };
        let message = excerpt(&message, MAX_ERROR_CHARS);
        error.message = format!("{}: {message}{advice}", shown(&self.base));
        error
    }
}

pub fn post(url: Url, body: impl Into<reqwest::Body>) -> Request {
    let mut request = Request::new(Method::POST, url);
    request.headers_mut().insert(CONTENT_TYPE, JSON);
    *request.body_mut() = Some(body.into());
    request
}

fn proxy_for(base: &Url, env: &Env) -> Result<Option<Proxy>, SetupError> {
    let names = match base.scheme() {
        "https" => ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"],
        _ => ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"],
    };
    let Some((name, address)) = variable(env, &names).filter(|_| !is_loopback(base)) else {
        return Ok(None);
    };
    let proxy = Proxy::all(address).map_err(|_| SetupError::Variable {
        variable: name.into(),
        reason: "write it like http://proxy.example:3128".into(),
    })?;
    let exceptions = variable(env, &["NO_PROXY", "no_proxy"]);
    Ok(Some(proxy.no_proxy(exceptions.and_then(|(_, list)| NoProxy::from_string(list)))))
}

async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(timeout, work).await.unwrap_or_else(|_| {
        let message = format!("timed out: no reply within {} s", timeout.as_secs_f64());
        Err(Failure::new(FailureKind::TimedOut, message))
    })
}

async fn read(mut response: reqwest::Response) -> Result<Answer, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(network_error)? {
        append(&mut body, &chunk)?;
    }
    let headers = std::mem::take(response.headers_mut());
    Ok(Answer { status: response.status().as_u16(), headers, body })
}

fn append(body: &mut Vec<u8>, more: &[u8]) -> Result<(), Failure> {
    if body.len() + more.len() > MAX_REPLY_BYTES {
        let reason = format!("it is larger than {} MB", MAX_REPLY_BYTES >> 20);
        return Err(Failure::malformed(reason));
    }
    body.extend_from_slice(more);
    Ok(())
}

fn network_error(error: reqwest::Error) -> Failure {
    let (kind, what) = match error.is_connect() {
        true => (FailureKind::Unreachable, "cannot connect"),
        false => (FailureKind::Disconnected, "the connection broke"),
    };
    Failure::new(kind, format!("{what}: {}", root_cause(&error.without_url())))
}

/// The innermost cause is the one that says something: "Connection refused", "UnknownIssuer".
fn root_cause(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

/// A provider's address, after the variable that gave it or could have.
pub fn address<'a>(provider: &Provider, env: &'a Env) -> Result<(String, &'a str), SetupError> {
    let any = provider.address_variables.join(" or ");
    match (variable(env, provider.address_variables), provider.default_address) {
        (Some((variable, address)), _) => Ok((variable.to_owned(), address)),
        (None, Some(address)) => Ok((any, address)),
        (None, None) => {
            Err(SetupError::MissingAddress { endpoint: provider.name.into(), variable: any })
        }
    }
}

//! An address on loopback that looks like a provider, and behind which a program's calls are ours.
//!
//! Each process has one of its own. The token in its variables ascribes a call to the oldest
//! unanswered line, and the token in a line to that line.

mod render;
mod stream;

use std::{collections::BTreeMap, io, net::Ipv4Addr, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use evalsweep_core::{Api, Digest, Failure, FailureKind, Native, Written};
use serde_json::{Map, Value, json, value::RawValue};

use crate::{OwnCall, process::Shared};

const MAX_REQUEST_BYTES: usize = 64 << 20;
const KEY_HEADERS: [&str; 5] =
    ["x-evalsweep-key", "authorization", "x-api-key", "x-goog-api-key", "api-key"];
/// By the end of a path. SDKs differ in what they put before it.
const ROUTES: [Api; 8] = [
    Api::Chat,
    Api::Responses,
    Api::Completions,
    Api::Embeddings,
    Api::Messages,
    Api::Tokenize,
    Api::Detokenize,
    Api::TokenizerInfo,
];

pub(crate) struct Gateway {
    origin: String,
    token: String,
}

#[derive(Clone)]
struct Served {
    process: Arc<Shared>,
    token: Digest,
}

impl Gateway {
    /// It closes when the process stops.
    pub fn open(process: Arc<Shared>) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let origin = format!("http://{}", listener.local_addr()?);
        let token = format!("evalsweep-{:032x}", rand::random::<u128>());
        let (stop, served) =
            (process.stop.clone(), Served { process, token: Digest::of(token.as_bytes()) });
        let listener = tokio::net::TcpListener::from_std(listener)?
            .tap_io(|socket| _ = socket.set_nodelay(true));
        let serving = axum::serve(listener, Router::new().fallback(answer).with_state(served));
        tokio::spawn(stop.run_until_cancelled_owned(serving.into_future()));
        Ok(Self { origin, token })
    }

    pub fn base_url(&self) -> String {
        format!("{}/v1", self.origin)
    }

    pub fn key_of_line(&self, id: u64) -> String {
        format!("{}.{id}", self.token)
    }

    /// Those that the vendors' SDKs and LiteLLM read.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, String)> {
        let with = |names: &'static [&'static str], value: String| {
            names.iter().map(move |name| (*name, value.clone()))
        };
        let unproxied =
            std::env::var("NO_PROXY").or(std::env::var("no_proxy")).unwrap_or("localhost".into());
        with(&["OPENAI_BASE_URL", "OPENAI_API_BASE"], self.base_url())
            .chain(with(
                &[
                    "ANTHROPIC_BASE_URL",
                    "ANTHROPIC_API_BASE",
                    "GOOGLE_GEMINI_BASE_URL",
                    "GEMINI_API_BASE",
                ],
                self.origin.clone(),
            ))
            .chain(with(
                &["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"],
                self.token.clone(),
            ))
            .chain(with(
                &["NO_PROXY", "no_proxy"],
                if unproxied == "*" { unproxied } else { format!("{unproxied},127.0.0.1") },
            ))
    }
}

/// What a request's path says.
struct Route<'a> {
    api: Option<Api>,
    /// `/as/ROLE/…` names the model whatever the body does, so that a harness can be told the real
    /// name. Gemini's paths always name it.
    model: Option<&'a str>,
    is_stream: bool,
}

impl<'a> Route<'a> {
    fn of(path: &'a str) -> Self {
        let role = path.strip_prefix("/as/").and_then(|rest| rest.split('/').next());
        let gemini = path.split_once("/models/").and_then(|(_, rest)| rest.rsplit_once(':'));
        let is_gemini = |(_, method): &(_, &str)| {
            matches!(*method, "generateContent" | "streamGenerateContent")
        };
        if let Some((model, method)) = gemini.filter(is_gemini) {
            return Self {
                api: Some(Api::GenerateContent),
                model: role.or(Some(model)),
                is_stream: method.starts_with("stream"),
            };
        }
        let is_it =
            |api: &Api| path.strip_suffix(api.name()).is_some_and(|rest| rest.ends_with('/'));
        Self { api: ROUTES.into_iter().find(is_it), model: role, is_stream: false }
    }
}

impl Served {
    /// The line that a request's key names, or `None` within it for the process's own.
    fn caller(&self, headers: &HeaderMap, uri: &Uri) -> Option<Option<u64>> {
        let in_headers = KEY_HEADERS.iter().filter_map(|name| headers.get(*name)?.to_str().ok());
        let in_query = uri
            .query()
            .into_iter()
            .flat_map(|query| query.split('&'))
            .filter_map(|it| it.strip_prefix("key="));
        let known = in_headers.chain(in_query).filter_map(|key| {
            let key = key.trim_start_matches("Bearer ");
            let (token, line) =
                key.split_once('.').map_or((key, None), |(token, line)| (token, line.parse().ok()));
            // Comparing hashes tells nothing of the token by its timing.
            (Digest::of(token.as_bytes()) == self.token).then_some(line)
        });
        known.max()
    }

    /// A call that is made between lines waits for the next.
    async fn oldest_line(&self) -> Option<u64> {
        loop {
            let sent = self.process.line_sent.notified();
            if let Some(oldest) = self.process.lines.lock().oldest() {
                return Some(oldest);
            }
            self.process.stop.run_until_cancelled(sent).await?;
        }
    }
}

async fn answer(State(served): State<Served>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let route = Route::of(head.uri.path());
    let api = route.api.unwrap_or(if head.headers.contains_key("anthropic-version") {
        Api::Messages
    } else {
        Api::Chat
    });
    let Some(named) = served.caller(&head.headers, &head.uri) else {
        return error(
            api,
            StatusCode::UNAUTHORIZED,
            "this key is not the gateway's; use the one in the program's variables or line",
        );
    };
    let unknown = || format!("the gateway has no route {}", head.uri.path());
    if route.api.is_none() && head.method != Method::POST {
        // Clients look around before they call, and do without an answer.
        return match head.uri.path().ends_with("/models") {
            true => {
                respond(&json!({"object": "list", "data": [{"id": "tested", "object": "model"}]}))
            }
            false => error(api, StatusCode::NOT_FOUND, &unknown()),
        };
    }
    let too_large = |_| {
        (
            StatusCode::PAYLOAD_TOO_LARGE,
            Failure::other(format!("a request may hold {} MB", MAX_REQUEST_BYTES >> 20)),
        )
    };
    let bytes = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await.map_err(too_large);
    let (line, outcome) = loop {
        let Some(line) = (if named.is_some() { named } else { served.oldest_line().await }) else {
            return error(api, StatusCode::GONE, "the program is being stopped");
        };
        let outcome = match (route.api, &bytes) {
            (Some(api), Ok(bytes)) => pass_on(&served.process, line, api, &route, bytes).await,
            (Some(_), Err(refusal)) => Err(refusal.clone()),
            (None, _) => Err((StatusCode::NOT_FOUND, Failure::other(unknown()))),
        };
        // If the oldest line was answered meanwhile, the call was for another.
        if outcome.is_ok() || named.is_some() || served.process.lines.lock().oldest() == Some(line)
        {
            break (line, outcome);
        }
    };
    outcome.unwrap_or_else(|(status, failure)| {
        let response = error(api, status, &failure.message);
        let kind = if failure.is_too_long() { FailureKind::TooLong } else { FailureKind::Other };
        served.process.refuse(
            line,
            named.is_some(),
            Failure::new(kind, format!("its call was refused: {failure}")),
        );
        response
    })
}

/// Counts a call as under way until it is answered, or its client hangs up.
struct UnderWay<'a>(&'a Shared, u64);

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.lines.lock().end_call(self.1);
    }
}

async fn pass_on(
    process: &Shared,
    line: u64,
    api: Api,
    route: &Route<'_>,
    bytes: &[u8],
) -> Result<Response, (StatusCode, Failure)> {
    let bad = |problem: String| (StatusCode::BAD_REQUEST, Failure::other(problem));
    let unreadable = |error| bad(format!("the request is no JSON object: {error}"));
    let members: BTreeMap<String, &RawValue> =
        serde_json::from_slice(if api == Api::TokenizerInfo { b"{}" } else { bytes })
            .map_err(unreadable)?;
    let (mut body, mut written) = (Map::new(), Written::new());
    for (name, text) in members {
        written.extend(
            (!Native::PROMPT_FIELDS.contains(&&*name)).then(|| (name.clone(), text.to_owned())),
        );
        body.insert(name, serde_json::from_str(text.get()).map_err(unreadable)?);
    }
    let named = body.remove("model");
    let model = route
        .model
        .or(named.as_ref().and_then(Value::as_str))
        .or(api.is_free().then_some("tested"));
    let model = model.ok_or_else(|| bad("the request names no `model`".into()))?;
    if body.get("background") == Some(&Value::Bool(true)) {
        return Err(bad("the gateway takes no `background` request".into()));
    }
    let is_stream = body.remove("stream") == Some(Value::Bool(true)) || route.is_stream;
    let wants_usage = body.remove("stream_options").is_some_and(|it| it["include_usage"] == true);
    let is_base64 = body.get("encoding_format").is_some_and(|it| it == "base64");
    let own_calls =
        process.lines.lock().begin_call(line).ok_or_else(|| bad("its line has ended".into()))?;
    let _under_way = UnderWay(process, line);
    // Any status that invites another try would have some harnesses try for ever.
    let reply = own_calls
        .call(OwnCall { api, model, body, written })
        .await
        .map_err(|failure| (StatusCode::BAD_REQUEST, failure))?;
    let whole = render::whole(api, model, reply, is_base64);
    Ok(match is_stream && api.generates() {
        true => {
            ([(header::CONTENT_TYPE, "text/event-stream")], stream::events(api, whole, wants_usage))
                .into_response()
        }
        false => respond(&whole),
    })
}

fn respond(body: &Value) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], serde_json::to_vec(body).unwrap_or_default())
        .into_response()
}

fn error(api: Api, status: StatusCode, message: &str) -> Response {
    let kind = if status == StatusCode::UNAUTHORIZED {
        "authentication_error"
    } else {
        "invalid_request_error"
    };
    let body = match api {
        Api::Messages => json!({"type": "error", "error": {"type": kind, "message": message}}),
        Api::GenerateContent => {
            json!({"error": {"code": status.as_u16(), "message": message, "status": "INVALID_ARGUMENT"}})
        }
        _ => json!({"error": {"message": message, "type": kind, "param": null, "code": null}}),
    };
    (status, [("x-should-retry", "false")], respond(&body)).into_response()
}

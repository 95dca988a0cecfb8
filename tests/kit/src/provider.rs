//! A simulated model provider on loopback, which keeps its own books.
//!
//! It speaks OpenAI's chat format and Anthropic's messages and batches. The other wire formats are
//! tested in `evalsweep-providers`.

use std::{
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Method, Uri},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime::Runtime};

pub const KEY: &str = "sk-simulated-key-for-tests";

/// One request for a reply.
#[derive(Debug, Clone)]
pub struct Call {
    pub model: String,
    pub body: Value,
    /// The text of all its messages.
    pub prompt: String,
    /// The row whose right option the prompt shows, as [`crate::data`] tags it.
    pub row: Option<usize>,
    /// Counts the calls for this model and row, from 1.
    pub attempt: usize,
    pub at: Instant,
}

impl Call {
    /// Right for even rows and wrong for odd ones. Any other prompt gets a sentence.
    pub fn usual(&self) -> Answer {
        let letter = |row: usize| char::from(b'A' + ((row + row % 2) % 5) as u8).to_string();
        Answer::Text(self.row.map_or_else(|| "A short digest.".to_owned(), letter))
    }

    pub fn tokens(&self) -> usize {
        self.prompt.len() / 4
    }
}

pub enum Answer {
    Text(String),
    Raw(u16, Value),
    /// A 429 that asks for this many milliseconds' pause.
    Throttled(u64),
    Never,
}

impl Answer {
    pub fn error(status: u16, code: &str, message: &str) -> Self {
        Self::Raw(status, json!({"error": {"type": code, "code": code, "message": message}}))
    }
}

struct Books {
    script: Box<dyn Fn(&Call) -> Answer + Send + Sync>,
    /// A self-hosted server lists these, each with a window, and needs no key.
    models: Mutex<Vec<(String, u32)>>,
    calls: Mutex<Vec<Call>>,
    /// Calls from this number on wait for an answer.
    hold_from: AtomicUsize,
    in_flight: AtomicUsize,
    most_in_flight: AtomicUsize,
    batches: Mutex<Vec<Vec<Value>>>,
    batches_end: AtomicBool,
    batch_ids_arrive: AtomicBool,
}

pub struct Provider {
    pub address: SocketAddr,
    books: Arc<Books>,
    _server: Runtime,
}

impl Provider {
    pub fn start() -> Self {
        Self::scripted(Call::usual)
    }

    pub fn scripted(script: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> Self {
        let books = Arc::new(Books {
            script: Box::new(script),
            models: Mutex::default(),
            calls: Mutex::default(),
            hold_from: usize::MAX.into(),
            in_flight: 0.into(),
            most_in_flight: 0.into(),
            batches: Mutex::default(),
            batches_end: true.into(),
            batch_ids_arrive: true.into(),
        });
        let server =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let server = server.expect("a runtime");
        let listener = server.block_on(TcpListener::bind("127.0.0.1:0")).expect("a free port");
        let address = listener.local_addr().expect("its address");
        let routes = Router::new().fallback(route).layer(DefaultBodyLimit::disable());
        server.spawn(axum::serve(listener, routes.with_state(Arc::clone(&books))).into_future());
        Self { address, books, _server: server }
    }

    /// Makes it a self-hosted server of this one model.
    pub fn serve(&self, model: &str, window: u32) {
        *self.books.models.lock().unwrap() = vec![(model.to_owned(), window)];
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// The variables that point the `openai` and `anthropic` endpoints at it.
    pub fn environment(&self) -> [(&'static str, String); 4] {
        [
            ("OPENAI_BASE_URL", self.url()),
            ("OPENAI_API_KEY", KEY.to_owned()),
            ("ANTHROPIC_BASE_URL", format!("http://{}", self.address)),
            ("ANTHROPIC_API_KEY", KEY.to_owned()),
        ]
    }

    pub fn calls(&self) -> Vec<Call> {
        self.books.calls.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.books.calls.lock().unwrap().len()
    }

    /// Answers so many calls in all, and keeps later ones waiting until this is raised.
    pub fn hold_after(&self, calls: usize) {
        self.books.hold_from.store(calls, SeqCst);
    }

    pub fn release(&self) {
        self.hold_after(usize::MAX);
    }

    pub fn in_flight(&self) -> usize {
        self.books.in_flight.load(SeqCst)
    }

    pub fn most_in_flight(&self) -> usize {
        self.books.most_in_flight.load(SeqCst)
    }

    pub fn batches(&self) -> usize {
        self.books.batches.lock().unwrap().len()
    }

    pub fn let_batches_end(&self, end: bool) {
        self.books.batches_end.store(end, SeqCst);
    }

    /// While false, a batch is bought but the buyer never hears its id.
    pub fn let_batch_ids_arrive(&self, arrive: bool) {
        self.books.batch_ids_arrive.store(arrive, SeqCst);
    }
}

fn respond(status: u16, body: &Value) -> Response {
    let status = axum::http::StatusCode::from_u16(status).expect("a status");
    (status, [("content-type", "application/json")], body.to_string()).into_response()
}

async fn route(
    State(books): State<Arc<Books>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let models = books.models.lock().unwrap().clone();
    let has_key = headers.values().any(|value| value.as_bytes().ends_with(KEY.as_bytes()));
    let body = serde_json::from_slice(&body).unwrap_or_default();
    match uri.path() {
        "/v1/models" if !models.is_empty() => {
            let listed =
                models.iter().map(|(id, window)| json!({"id": id, "max_model_len": window}));
            respond(200, &json!({"data": listed.collect::<Vec<_>>()}))
        }
        _ if models.is_empty() && !has_key => {
            respond(401, &json!({"error": {"message": "bad key"}}))
        }
        "/v1/chat/completions" => books.complete(body, false).await,
        "/v1/messages" => books.complete(body, true).await,
        path => match path.strip_prefix("/v1/messages/batches") {
            Some("") if method == Method::POST => books.buy_batch(&body).await,
            Some(rest) => books.read_batch(rest),
            None => respond(404, &json!({})),
        },
    }
}

/// Counts a call as in flight until it is answered or its client hangs up.
struct InFlight<'a>(&'a AtomicUsize);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

fn text_of(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().map(text_of).collect(),
        Value::Object(part) => {
            part.get("content").or(part.get("text")).map(text_of).unwrap_or_default()
        }
        text => text.as_str().unwrap_or_default().to_owned(),
    }
}

fn success(call: &Call, text: &str, anthropic: bool) -> Value {
    match anthropic {
        true => json!({
            "type": "message",
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": call.tokens(), "output_tokens": 1},
        }),
        false => json!({
            "choices": [{"message": {"content": text}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": call.tokens(), "completion_tokens": 1},
        }),
    }
}

impl Books {
    /// Returns the call and its number, from 0.
    fn book(&self, body: Value) -> (Call, usize) {
        let (model, prompt) = (text_of(&body["model"]), text_of(&body["messages"]));
        let row =
            prompt.rsplit_once("right#").and_then(|(_, rest)| rest.split('#').next()?.parse().ok());
        let mut calls = self.calls.lock().unwrap();
        let attempt =
            1 + calls.iter().filter(|call| call.row == row && call.model == model).count();
        let call = Call { model, body, prompt, row, attempt, at: Instant::now() };
        calls.push(call.clone());
        (call, calls.len() - 1)
    }

    async fn complete(&self, body: Value, anthropic: bool) -> Response {
        let (call, number) = self.book(body);
        self.most_in_flight.fetch_max(self.in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        let _in_flight = InFlight(&self.in_flight);
        while number >= self.hold_from.load(SeqCst) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        match (self.script)(&call) {
            Answer::Text(text) => respond(200, &success(&call, &text, anthropic)),
            Answer::Raw(status, body) => respond(status, &body),
            Answer::Throttled(pause_ms) => {
                let refusal = respond(429, &json!({"error": {"code": "rate_limit_exceeded"}}));
                ([("retry-after-ms", pause_ms.to_string())], refusal).into_response()
            }
            Answer::Never => std::future::pending().await,
        }
    }

    async fn buy_batch(&self, body: &Value) -> Response {
        let line = |request: &Value| {
            let (call, _) = self.book(request["params"].clone());
            let result = match (self.script)(&call) {
                Answer::Text(text) => {
                    json!({"type": "succeeded", "message": success(&call, &text, true)})
                }
                Answer::Raw(_, error) => json!({"type": "errored", "error": error}),
                Answer::Throttled(_) | Answer::Never => json!({"type": "expired"}),
            };
            json!({"custom_id": request["custom_id"], "result": result})
        };
        let lines = body["requests"].as_array().expect("requests").iter().rev().map(line).collect();
        let number = {
            let mut batches = self.batches.lock().unwrap();
            batches.push(lines);
            batches.len() - 1
        };
        if !self.batch_ids_arrive.load(SeqCst) {
            std::future::pending::<()>().await;
        }
        self.read_batch(&format!("/b{number}"))
    }

    /// `path` is empty for the list, `/bN` for one batch, and `/bN/results`.
    fn read_batch(&self, path: &str) -> Response {
        let (batches, ended) = (self.batches.lock().unwrap(), self.batches_end.load(SeqCst));
        let state = |number: usize| {
            json!({
                "id": format!("b{number}"),
                "processing_status": if ended { "ended" } else { "in_progress" },
                "request_counts": {if ended { "succeeded" } else { "processing" }: batches[number].len()},
                "created_at": "2099-01-01T00:00:00Z",
            })
        };
        let number = |text: &str| text.parse::<usize>().expect("a batch id");
        match path.strip_prefix("/b").map(|rest| rest.split_once('/').ok_or(rest)) {
            None => {
                respond(200, &json!({"data": Vec::from_iter((0..batches.len()).rev().map(state))}))
            }
            Some(Err(id)) => respond(200, &state(number(id))),
            Some(Ok((id, _))) => batches[number(id)]
                .iter()
                .map(|l| format!("{l}\n"))
                .collect::<String>()
                .into_response(),
        }
    }
}

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, to_bytes},
    http::HeaderMap,
};
use evalsweep_core::{Failure, Message, Model, Reply, Request, Role};
use evalsweep_providers::{Attempt, Response};
use evalsweep_worker::Endpoints;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};

pub const KEY: &str = "sk-test-not-a-real-key";

/// A request as the server saw it.
#[derive(Clone, Debug)]
pub struct Seen {
    pub target: String,
    pub headers: HeaderMap,
    pub text: String,
}

impl Seen {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }
}

#[derive(Clone)]
pub struct Canned {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
}

pub fn status(status: u16, body: impl ToString) -> Canned {
    Canned { status, headers: vec![], body: body.to_string() }
}

pub fn ok(body: impl ToString) -> Canned {
    status(200, body)
}

pub fn never() -> Canned {
    status(0, "")
}

/// A real server's reply, whose status is in its file's name.
pub fn recorded(name: &str) -> Canned {
    let path = format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
    status(
        name.rsplit('.').nth(1).unwrap().parse().unwrap(),
        std::fs::read_to_string(path).unwrap(),
    )
}

impl Canned {
    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

/// Answers by path (`*` for any), and with 404 elsewhere. Dropping it closes its port.
pub struct Server {
    pub url: String,
    routes: Arc<Mutex<HashMap<String, Canned>>>,
    seen: Arc<Mutex<Vec<Seen>>>,
    task: JoinHandle<()>,
}

impl Server {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes: Arc<Mutex<HashMap<String, Canned>>> = Arc::default();
        let seen: Arc<Mutex<Vec<Seen>>> = Arc::default();
        let shared = (routes.clone(), seen.clone());
        let router = Router::new().fallback(move |request: axum::extract::Request| async move {
            let ((routes, seen), (head, body)) = (shared, request.into_parts());
            let text = String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
            let target = head.uri.to_string();
            let paths = [&target, head.uri.path(), "*"];
            let canned = paths.iter().find_map(|path| routes.lock().unwrap().get(*path).cloned());
            seen.lock().unwrap().push(Seen { target, headers: head.headers, text });
            let canned = canned.unwrap_or_else(|| status(404, "no such path"));
            if canned.status == 0 {
                std::future::pending::<()>().await;
            }
            let mut response = axum::http::Response::builder().status(canned.status);
            for (name, value) in canned.headers {
                response = response.header(name, value);
            }
            response.header("connection", "close").body(Body::from(canned.body)).unwrap()
        });
        let task = tokio::spawn(async move { axum::serve(listener, router).await.unwrap() });
        Self { url, routes, seen, task }
    }

    pub async fn answering(canned: Canned) -> Self {
        let server = Self::start().await;
        server.on("*", canned);
        server
    }

    pub fn on(&self, path: &str, canned: Canned) -> &Self {
        self.routes.lock().unwrap().insert(path.to_owned(), canned);
        self
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn last(&self) -> Seen {
        self.seen().pop().unwrap()
    }

    pub fn count(&self, target: &str) -> usize {
        self.seen().iter().filter(|seen| seen.target == target).count()
    }

    /// Every hosted provider, pointed at this server.
    pub fn as_hosted(&self) -> Endpoints {
        let (root, v1) = (self.url.as_str(), format!("{}/v1", self.url));
        let providers = [
            ("OPENAI_API_KEY", "OPENAI_BASE_URL", &*v1),
            ("AZURE_API_KEY", "AZURE_API_BASE", root),
            ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", root),
            ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", root),
            ("OPENROUTER_API_KEY", "OPENROUTER_API_BASE", &v1),
            ("TOGETHER_API_KEY", "TOGETHER_AI_API_BASE", &v1),
            ("GROQ_API_KEY", "GROQ_API_BASE", &v1),
        ];
        let env = providers.iter().flat_map(|(key, base, url)| [(*key, KEY), (*base, *url)]);
        endpoints(&[], &env.collect::<Vec<_>>())
    }

    pub fn flag(&self, name: &str) -> String {
        format!("{name}={}/v1", self.url)
    }

    pub async fn stop(mut self) {
        self.task.abort();
        assert!((&mut self.task).await.unwrap_err().is_cancelled());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub fn endpoints(flags: &[&str], env: &[(&str, &str)]) -> Endpoints {
    let specs: Vec<_> = flags.iter().map(|flag| flag.parse().unwrap()).collect();
    let env = env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Endpoints::new(&specs, &env).unwrap()
}

pub fn model(id: &str) -> Model {
    model_with(id, json!({}))
}

pub fn model_with(id: &str, fields: Value) -> Model {
    Model { id: id.into(), default_max_tokens: 4096, ..serde_json::from_value(fields).unwrap() }
}

pub fn asking(text: &str) -> evalsweep_core::Chat {
    vec![Message::user(text)].into()
}

pub fn ask(text: &str) -> Request {
    Request::chat(Role::Tested, vec![Message::user(text)])
}

pub fn attempt<'a>(model: &'a Model, request: &'a Request) -> Attempt<'a> {
    Attempt {
        model,
        request,
        timeout: Duration::from_secs(60),
        marks: &[],
        affinity: 0,
        weights: None,
    }
}

pub async fn call(endpoints: &Endpoints, id: &str) -> Result<Reply, Failure> {
    endpoints.call(attempt(&model(id), &ask("Hello there."))).await.result
}

/// What a hosted model's call comes to when its provider answers so.
pub async fn answered(id: &str, canned: Canned) -> Response {
    let server = Server::answering(canned).await;
    server.as_hosted().call(attempt(&model(id), &ask("Hello there."))).await
}

pub fn chat(text: &str) -> Value {
    json!({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})
}

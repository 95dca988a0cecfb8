//! What the page may ask of a session.

use std::{io, sync::Arc};

use crate::loopback::Server;
use axum::{
    Router,
    extract::{DefaultBodyLimit, Path, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use parking_lot::Mutex;
use serde_json::Value;

use super::{Error, Result, Session};

const MAX_REPLY_BYTES: usize = 1 << 20;
const FILES: [(&str, &str, &str); 5] = [
    ("/", "text/html", include_str!("../../assets/page.html")),
    ("/page.css", "text/css", include_str!("../../assets/page.css")),
    ("/page.js", "text/javascript", include_str!("../../assets/page.js")),
    ("/forms.js", "text/javascript", include_str!("../../assets/forms.js")),
    ("/reader.js", "text/javascript", include_str!("../../assets/reader.js")),
];
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      form-action 'none'; frame-ancestors 'none'";

pub struct Page {
    server: Server,
    shared: Arc<Shared>,
}

struct Shared {
    session: Mutex<Session>,
}

impl Page {
    /// Port 0 is any that is free.
    pub async fn bind(session: Session, port: u16) -> Result<Self> {
        Ok(Self {
            server: Server::bind(port).await?,
            shared: Arc::new(Shared { session: Mutex::new(session) }),
        })
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// Returns the session's standing once `stop` has come.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> io::Result<String> {
        let guarded = Router::new()
            .route("/progress", get(progress))
            .route("/sheets/{index}", get(sheet).post(save))
            .layer(DefaultBodyLimit::max(MAX_REPLY_BYTES))
            .with_state(self.shared.clone());
        let public = FILES.into_iter().fold(Router::new(), |routes, (path, kind, text)| {
            let headers = [
                (header::CONTENT_TYPE, format!("{kind}; charset=utf-8")),
                (header::CONTENT_SECURITY_POLICY, POLICY.to_owned()),
            ];
            routes.route(path, get((headers, text)))
        });
        self.server.serve(public, guarded, stop).await?;
        Ok(self.shared.with_desk(|session| session.standing()))
    }
}

impl Shared {
    fn with_desk<T>(&self, work: impl FnOnce(&mut Session) -> T) -> T {
        work(&mut self.session.lock())
    }
}

async fn progress(State(shared): State<Arc<Shared>>) -> Response {
    respond(Ok(shared.with_desk(|session| session.progress())))
}

async fn sheet(State(shared): State<Arc<Shared>>, Path(index): Path<usize>) -> Response {
    respond(shared.with_desk(|session| session.sheet(index)))
}

async fn save(
    State(shared): State<Arc<Shared>>,
    Path(index): Path<usize>,
    headers: HeaderMap,
    reply: String,
) -> Response {
    let shown = headers.get("x-sheet").map(|id| id.to_str().unwrap_or_default());
    respond(shared.with_desk(|session| session.save(index, shown, &reply)))
}

fn respond(result: Result<Value>) -> Response {
    let error = match result {
        Ok(value) => {
            return ([(header::CONTENT_TYPE, "application/json")], value.to_string())
                .into_response();
        }
        Err(error) => error,
    };
    let status = match error {
        Error::NoSheet(_) => StatusCode::NOT_FOUND,
        Error::OtherSheet => StatusCode::CONFLICT,
        Error::NoOption => StatusCode::BAD_REQUEST,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, error.to_string()).into_response()
}

//! Serves a session on loopback.
//!
//! The page's own files are public. All else needs the secret in the page's address, sent as a
//! header, which another site can neither learn nor make a browser send.

use std::{
    io,
    net::Ipv4Addr,
    sync::{Arc, Mutex, PoisonError},
};

use axum::{
    Router,
    extract::{DefaultBodyLimit, Path, Request, State},
    http::{HeaderName, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use serde_json::Value;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use crate::{Error, Result, Session};

const MAX_REPLY_BYTES: usize = 1 << 20;
const FILES: [(&str, &str, &str); 5] = [
    ("/", "text/html", include_str!("../assets/page.html")),
    ("/page.css", "text/css", include_str!("../assets/page.css")),
    ("/page.js", "text/javascript", include_str!("../assets/page.js")),
    ("/forms.js", "text/javascript", include_str!("../assets/forms.js")),
    ("/reader.js", "text/javascript", include_str!("../assets/reader.js")),
];
const HEADERS: [(HeaderName, &str); 3] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
         form-action 'none'; frame-ancestors 'none'",
    ),
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

pub struct Page {
    pub url: String,
    listener: TcpListener,
    shared: Arc<Shared>,
}

struct Shared {
    secret: String,
    session: Mutex<Session>,
}

impl Page {
    /// Port 0 is any that is free.
    pub async fn bind(session: Session, port: u16) -> Result<Self> {
        let failed = |cause| Error::Listen { port, cause };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(failed)?;
        let secret = format!("{:032x}", rand::random::<u128>());
        let url = format!("http://{}/#{secret}", listener.local_addr().map_err(failed)?);
        Ok(Self {
            url,
            listener,
            shared: Arc::new(Shared { secret, session: Mutex::new(session) }),
        })
    }

    /// Returns the session's standing once `stop` has come.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> io::Result<String> {
        let mut routes = Router::new()
            .route("/progress", get(progress))
            .route("/sheets/{index}", get(sheet).post(save))
            .route_layer(middleware::from_fn_with_state(self.shared.clone(), admit));
        for (path, kind, text) in FILES {
            let kind = [(header::CONTENT_TYPE, format!("{kind}; charset=utf-8"))];
            routes = routes.route(path, get((kind, text)));
        }
        let routes = routes
            .layer(DefaultBodyLimit::max(MAX_REPLY_BYTES))
            .layer(middleware::map_response(async |response: Response| (HEADERS, response)))
            .with_state(self.shared.clone());
        tokio::select! {
            served = axum::serve(self.listener, routes) => served?,
            () = stop => {}
        }
        Ok(self.shared.with_desk(|session| session.standing()))
    }
}

impl Shared {
    fn with_desk<T>(&self, work: impl FnOnce(&mut Session) -> T) -> T {
        work(&mut self.session.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

async fn admit(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let given = request.headers().get("x-secret").map(|value| value.as_bytes()).unwrap_or_default();
    if bool::from(given.ct_eq(shared.secret.as_bytes())) {
        return next.run(request).await;
    }
    let advice =
        "open the whole address that `evalsweep annotate` printed; it changes at each start";
    (StatusCode::FORBIDDEN, advice).into_response()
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
    reply: String,
) -> Response {
    respond(shared.with_desk(|session| session.save(index, &reply)))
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
        Error::NoOption => StatusCode::BAD_REQUEST,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, error.to_string()).into_response()
}

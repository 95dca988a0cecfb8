//! Serves a page on loopback, to the one person who has its address.
//!
//! The page's own files are public. All else needs the secret in the page's address, sent as a
//! header, which another site can neither learn nor make a browser send.

use std::{
    io::{self, Write},
    net::Ipv4Addr,
    sync::Arc,
};

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderName, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;

const HEADERS: [(HeaderName, &str); 3] = [
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on port {port}: {cause}; choose another --port")]
pub struct ListenError {
    port: u16,
    cause: io::Error,
}

pub struct Server {
    pub url: String,
    listener: TcpListener,
    secret: Arc<str>,
}

impl Server {
    /// Port 0 is any that is free.
    pub async fn bind(port: u16) -> Result<Self, ListenError> {
        let failed = |cause| ListenError { port, cause };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(failed)?;
        let secret = format!("{:032x}", rand::random::<u128>());
        let url = format!("http://{}/#{secret}", listener.local_addr().map_err(failed)?);
        Ok(Self { url, listener, secret: secret.into() })
    }

    /// Returns once `stop` has come.
    pub async fn serve(
        self,
        public: Router,
        guarded: Router,
        stop: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let routes = guarded
            .route_layer(middleware::from_fn_with_state(self.secret, admit))
            .merge(public)
            .layer(middleware::map_response(async |response: Response| (HEADERS, response)));
        tokio::select! {
            served = axum::serve(self.listener, routes) => served,
            () = stop => Ok(()),
        }
    }
}

/// A file that only this user can read, and that leads a browser to `url`. The address itself would
/// show its secret to every user of the machine, in the browser's arguments.
pub fn signpost(url: &str) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("evalsweep-").suffix(".html").tempfile()?;
    write!(file, r#"<!doctype html><meta http-equiv="refresh" content="0;url={url}">"#)?;
    Ok(file)
}

async fn admit(State(secret): State<Arc<str>>, request: Request, next: Next) -> Response {
    let given = request.headers().get("x-secret").map(|value| value.as_bytes()).unwrap_or_default();
    if bool::from(given.ct_eq(secret.as_bytes())) {
        return next.run(request).await;
    }
    let advice = "open the whole address that evalsweep printed; it changes at each start";
    (StatusCode::FORBIDDEN, advice).into_response()
}

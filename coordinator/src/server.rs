//! Starting a coordinator from its store, and serving it.

use std::{
    fs, io,
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use backon::Retryable;

use evalsweep_proto::{
    DESCRIPTOR, MAX_MESSAGE_BYTES, backoff,
    v1::{runs_server::RunsServer, work_server::WorkServer},
};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::mpsc,
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tonic::{
    service::interceptor::InterceptedService,
    transport::{Identity, Server, ServerTlsConfig, server::TcpIncoming},
};

use crate::{
    MetricsSource, Time,
    chunks::{Bucket, ChunkStore, ChunkStoreError},
    driver::{Clock, Driver},
    engine::{Engine, FLEET, stored_record},
    service::{Service, TokenAuth, expand, plan_unless_lost},
    store::{self, Store, StoreError, StoreLocation},
};

const STORE_PATIENCE: Duration = Duration::from_secs(15);
const BUCKET_PAUSE: Duration = Duration::from_secs(2);
const BACKLOG: u32 = 1024;

pub struct Config {
    pub listen: SocketAddr,
    /// Where dataset text is kept: a folder, or the URL of an object store.
    pub data_dir: PathBuf,
    pub store: StoreLocation,
    /// How long a worker may be silent before its units go to others.
    pub lease: Duration,
    pub token: Option<String>,
    pub tls: Option<TlsFiles>,
    /// Part of a local run: its earlier worker died with it, and it runs only what is submitted.
    pub embedded: bool,
    /// Waits while another coordinator leads, where any other takes over at once.
    pub standby: bool,
}

/// PEM files.
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("the TLS certificate or key is not usable ({0:?}); both must be PEM files of one pair")]
    Tls(tonic::transport::Error),
    #[error(transparent)]
    Chunks(#[from] ChunkStoreError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the gRPC server failed: {0}")]
    Transport(#[from] tonic::transport::Error),
    #[error("cannot describe the gRPC services: {0}")]
    Reflection(#[from] tonic_reflection::server::Error),
}

pub struct Coordinator {
    listener: TcpListener,
    address: SocketAddr,
    server: Server,
    service: Service,
    auth: TokenAuth,
    epoch: u64,
    /// Ends when it can no longer show that it leads.
    leading: JoinSet<StoreError>,
    driver: Driver,
    /// See [`crate::engine::Output::wanted`].
    wanted: mpsc::UnboundedReceiver<String>,
}

impl Coordinator {
    /// Everything that can fail comes before taking over the store, so that a misconfigured
    /// coordinator never fences off a working one.
    pub async fn start(config: Config) -> Result<Self, StartError> {
        let server = server(config.tls.as_ref())?;
        let chunk_store = Arc::new(open_chunks(&config).await?);
        let store = patiently(&config, || store::open(&config.store)).await?;
        let unusable = |cause| StartError::Listen { address: config.listen, cause };
        let socket = bind(config.listen).map_err(unusable)?;
        let address = socket.local_addr().map_err(unusable)?;
        // Until it leads it refuses connections, so that workers and clients go on to the leader.
        let epoch = if config.standby {
            tracing::info!("standing by until no other coordinator leads");
            store.succeed().await?
        } else {
            store.take_over().await?
        };
        let mut leading = JoinSet::new();
        leading.spawn(lead(Arc::clone(&store), epoch, config.standby));
        let listener = socket.listen(BACKLOG).map_err(unusable)?;
        let clock = Clock::start();
        let engine = recover(&*store, epoch, &chunk_store, &config, || clock.now()).await?;
        let (inputs, received) = mpsc::unbounded_channel();
        let (want, wanted) = mpsc::unbounded_channel();
        let driver = Driver::new(engine, Arc::clone(&store), clock, received, want, config.lease);
        let service = Service {
            inputs,
            store,
            store_is_up: driver.readiness(),
            chunk_store,
            lease: config.lease,
            sessions: Arc::default(),
        };
        Ok(Self {
            listener,
            address,
            server,
            service,
            auth: TokenAuth::new(config.token.as_deref()),
            epoch,
            leading,
            driver,
            wanted,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// True while the store can be written.
    pub fn readiness(&self) -> Arc<AtomicBool> {
        self.driver.readiness()
    }

    pub fn metrics(&self) -> MetricsSource {
        MetricsSource(self.service.clone())
    }

    pub async fn serve(mut self, stop: CancellationToken) -> Result<(), ServeError> {
        let (service, store) = (self.service.clone(), Arc::clone(&self.service.store));
        // It ends with the driver, which holds the sender. A worker asks again if a reading fails.
        tokio::spawn(async move {
            while let Some(name) = self.wanted.recv().await {
                if let Err(status) = service.unshelve(&name).await {
                    tracing::warn!(run = name, "{}", status.message());
                }
            }
        });
        let runs =
            RunsServer::new(self.service.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let work = WorkServer::new(self.service).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTOR)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let grpc = (self.server)
            .add_service(InterceptedService::new(runs, self.auth.clone()))
            .add_service(InterceptedService::new(work, self.auth))
            .add_service(tonic_health::server::health_reporter().1)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?)
            .serve_with_incoming(TcpIncoming::from(self.listener).with_nodelay(Some(true)));
        tokio::select! {
            served = grpc => Ok(served?),
            Some(Ok(cut_off)) = self.leading.join_next() => Err(cut_off.into()),
            driven = self.driver.run(stop) => {
                self.leading.shutdown().await;
                store.resign(self.epoch).await;
                Ok(driven?)
            }
        }
    }
}

impl ServeError {
    /// Whether another coordinator leads now, or may.
    pub fn is_replaced(&self) -> bool {
        matches!(self, Self::Store(StoreError::Fenced(_) | StoreError::CutOff(_)))
    }
}

/// A coordinator with no standby has nobody to make way for, so it waits for its store.
async fn lead(store: Arc<dyn Store>, epoch: u64, has_standby: bool) -> StoreError {
    loop {
        let cut_off = store.lead(epoch).await;
        if has_standby {
            return cut_off;
        }
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    // A port that is only bound can be bound again, so it is first tried by listening.
    let address = std::net::TcpListener::bind(address)?.local_addr()?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address).map(|()| socket)
}

async fn open_chunks(config: &Config) -> Result<ChunkStore, StartError> {
    let (mut dir, mut bucket) = (config.data_dir.clone(), None);
    if let Some(url) = config.data_dir.to_str().filter(|it| Bucket::is_url(it)) {
        let plaintext = matches!(config.store, StoreLocation::Redis { plaintext: true, .. });
        let open = (|| Bucket::open(url, plaintext))
            .retry(backoff().with_min_delay(BUCKET_PAUSE).with_max_delay(BUCKET_PAUSE));
        let open =
            open.when(|error| config.standby && matches!(error, ChunkStoreError::Unlisted(_)));
        bucket = Some(open.notify(|error, _| tracing::warn!("{error}; trying again")).await?);
        let homeless =
            || ChunkStoreError::Bucket("its text is cached on disk; set XDG_CACHE_HOME".into());
        dir = Bucket::cache_folder(url).ok_or_else(homeless)?;
    }
    Ok(ChunkStore::new(dir.clone())
        .map_err(|cause| StartError::File { path: dir, cause })?
        .backed_by(bucket))
}

/// A fleet's Redis may be starting at the same moment, or still loading its data. A standby may be the
/// only coordinator left, so it never gives up.
async fn patiently<T, F: Future<Output = Result<T, StoreError>>>(
    config: &Config,
    attempt: impl FnMut() -> F,
) -> Result<T, StoreError> {
    let patience = if config.embedded { Duration::ZERO } else { STORE_PATIENCE };
    let mut has_complained = false;
    let complain = |error: &StoreError, _| {
        if !std::mem::replace(&mut has_complained, true) {
            tracing::warn!("{error}; trying again");
        }
    };
    let tries = attempt.retry(backoff().with_total_delay((!config.standby).then_some(patience)));
    tries.when(|error| matches!(error, StoreError::Unavailable { .. })).notify(complain).await
}

fn server(tls: Option<&TlsFiles>) -> Result<Server, StartError> {
    let server = Server::builder()
        .http2_keepalive_interval(Some(Duration::from_secs(30)))
        .http2_keepalive_timeout(Some(Duration::from_secs(60)));
    let Some(tls) = tls else { return Ok(server) };
    let read = |path: &PathBuf| {
        fs::read(path).map_err(|cause| StartError::File { path: path.clone(), cause })
    };
    let identity = Identity::from_pem(read(&tls.cert)?, read(&tls.key)?);
    server.tls_config(ServerTlsConfig::new().identity(identity)).map_err(StartError::Tls)
}

async fn recover(
    store: &dyn Store,
    epoch: u64,
    chunk_store: &Arc<ChunkStore>,
    config: &Config,
    now: impl Fn() -> Time,
) -> Result<Engine, StoreError> {
    let mut engine = Engine::new(epoch, config.lease.as_secs_f64());
    let mut snapshot = patiently(config, || store.load()).await?;
    let fleet = snapshot.remove(&FLEET).filter(|_| !config.embedded);
    for (id, stored) in snapshot {
        let record = stored_record(&stored)?;
        let planning = || async {
            let (chunks, namespace, spec) =
                (Arc::clone(chunk_store), record.namespace.clone(), record.spec.clone());
            let expanded = tokio::task::spawn_blocking(move || {
                expand(&chunks, &namespace, spec.get().as_bytes(), None)
            });
            let expanded = expanded
                .await
                .unwrap_or_else(|panic| Err(tonic::Status::internal(panic.to_string())));
            if let (Err(problem), false) = (&expanded, config.embedded) {
                tracing::warn!(run = record.name, "{}", problem.message());
            }
            plan_unless_lost(expanded)
        };
        let plan = planning.retry(backoff()).await.ok().flatten();
        engine.restore(id, stored, plan, config.embedded, now())?;
        if engine.view(now()).is_running(&record.name) {
            let chunks = Arc::clone(chunk_store);
            // If it fails, each chunk is fetched when a worker needs it.
            tokio::task::spawn_blocking(move || chunks.copy_all(&record.namespace));
        }
        // One at a time, so that many finished runs are never all in memory. A local run's
        // coordinator is about to be asked for its run.
        if !config.embedded && !engine.has_writes() {
            engine.shelve_unused(now(), now());
        }
    }
    engine.await_workers(&fleet.unwrap_or_default(), now())?;
    Ok(engine)
}

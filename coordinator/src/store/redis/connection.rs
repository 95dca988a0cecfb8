//! A connection to Redis that is made again after a break, to whichever server Sentinel then names.

use std::time::{Duration, Instant};

use evalsweep_proto::is_loopback;
use futures::future::select_ok;
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue,
    IntoConnectionInfo, RedisError, RedisResult, TlsMode,
    aio::MultiplexedConnection,
    cmd,
    sentinel::{Sentinel, SentinelNodeConnectionInfo},
};
use tokio::time::{sleep, timeout};

use crate::store::StoreError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const SENTINEL_TIMEOUT: Duration = Duration::from_secs(2);
/// While a command takes longer than this, Sentinel is asked whether its server is still the primary.
const FOLLOW_INTERVAL: Duration = Duration::from_secs(1);
/// How long a command may take: at first, and at most. It doubles after each timeout, since a large
/// reading on a slow link would otherwise never end, and falls back after a time with none.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(160));
const PATIENCE_LASTS: Duration = Duration::from_secs(300);
const REPLICA_TIMEOUT_MS: u64 = 1500;
const REPLICA_CHECK_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Address {
    /// Holds no password.
    pub name: String,
    /// The one server, or the Sentinels.
    servers: Vec<ConnectionInfo>,
    /// The name under which those watch the primary.
    service: Option<String>,
}

impl Address {
    pub fn parse(url: &str, plaintext: bool) -> Result<Self, StoreError> {
        let invalid = |cause: &str| StoreError::RedisUrl(cause.into());
        let (urls, service) = match url.split_once("+sentinel://") {
            Some((scheme, rest)) => {
                let (login, rest) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
                let (hosts, service) = rest
                    .split_once('/')
                    .filter(|(_, service)| !service.is_empty())
                    .ok_or_else(|| invalid("it names no primary"))?;
                (
                    hosts.split(',').map(|host| format!("{scheme}://{login}{host}")).collect(),
                    Some(service.to_owned()),
                )
            }
            None => (vec![url.to_owned()], None),
        };
        let servers: RedisResult<Vec<_>> =
            urls.into_iter().map(IntoConnectionInfo::into_connection_info).collect();
        let servers = servers.map_err(|error| invalid(error.category()))?;
        let hosts = Vec::from_iter(servers.iter().map(|it| it.addr().to_string())).join(",");
        let name = match &service {
            Some(service) => format!("Redis `{service}` of the Sentinels at {hosts}"),
            None => format!("Redis at {hosts}"),
        };
        let is_exposed = |it: &ConnectionInfo| matches!(it.addr(), ConnectionAddr::Tcp(host, _) if !is_loopback(host));
        match !plaintext && servers.iter().any(is_exposed) {
            true => Err(StoreError::Plaintext(name)),
            false => Ok(Self { name, servers, service }),
        }
    }

    /// All Sentinels are asked at once, since any of them may be frozen or cut off.
    async fn primary(&self) -> Result<Client, String> {
        let Some(service) = &self.service else {
            return Client::open(self.servers[0].clone()).map_err(cause);
        };
        let ask = async |sentinel: ConnectionInfo| {
            let login = sentinel.redis_settings().clone();
            let mut node = SentinelNodeConnectionInfo::default().set_redis_connection_info(login);
            if matches!(sentinel.addr(), ConnectionAddr::TcpTls { .. }) {
                node = node.set_tls_mode(TlsMode::Secure);
            }
            Sentinel::build(vec![sentinel])?.async_master_for(service, Some(&node)).await
        };
        let asks =
            Vec::from_iter(self.servers.iter().map(|sentinel| Box::pin(ask(sentinel.clone()))));
        let answer = timeout(SENTINEL_TIMEOUT, select_ok(asks)).await;
        Ok(answer.map_err(|_| "no Sentinel names a primary that answers")?.map_err(cause)?.0)
    }
}

fn cause(error: RedisError) -> String {
    match error.to_string() {
        text if text.contains("OOM") => "it is full; raise its `maxmemory`".to_owned(),
        text if text.contains("NOREPLICAS") => "it has too few replicas to take writes".to_owned(),
        text => text,
    }
}

pub struct Connection {
    address: Address,
    open: tokio::sync::Mutex<Option<(MultiplexedConnection, ConnectionAddr)>>,
    /// With the time of the last timeout.
    patience: Mutex<(Duration, Instant)>,
    /// With the time at which that was last looked at.
    has_replica: Mutex<Option<(bool, Instant)>>,
}

impl Connection {
    pub fn to(address: Address) -> Self {
        Self {
            address,
            open: None.into(),
            patience: (PATIENCE.0, Instant::now()).into(),
            has_replica: None.into(),
        }
    }

    pub fn name(&self) -> &str {
        &self.address.name
    }

    fn unavailable(&self, cause: String) -> StoreError {
        StoreError::Unavailable { store: self.address.name.clone(), cause }
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, StoreError> {
        self.run(|mut connection| async move { command.query_async(&mut connection).await }).await
    }

    /// Makes one attempt. Callers retry, and tell the user why they wait.
    pub async fn run<T, F: Future<Output = RedisResult<T>>>(
        &self,
        work: impl FnOnce(MultiplexedConnection) -> F,
    ) -> Result<T, StoreError> {
        let (connection, server) = self.connect().await.map_err(|cause| self.unavailable(cause))?;
        let (longer, since) = *self.patience.lock();
        let patience = if since.elapsed() < PATIENCE_LASTS { longer } else { PATIENCE.0 };
        let problem = tokio::select! {
            result = work(connection) => match result {
                Ok(value) => return Ok(value),
                // It has answered, and is still the primary.
                Err(error) if error.code().is_some_and(|code| code != "READONLY") => {
                    return Err(self.unavailable(cause(error)));
                }
                Err(error) => cause(error),
            },
            () = self.until_replaced(&server) => "Sentinel has named another primary".to_owned(),
            () = sleep(patience) => {
                *self.patience.lock() = ((2 * patience).min(PATIENCE.1), Instant::now());
                format!("it did not answer within {} s", patience.as_secs())
            }
        };
        *self.open.lock().await = None;
        Err(self.unavailable(problem))
    }

    async fn connect(&self) -> Result<(MultiplexedConnection, ConnectionAddr), String> {
        let mut open = self.open.lock().await;
        if let Some(open) = &*open {
            return Ok(open.clone());
        }
        let client = self.address.primary().await?;
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(None);
        let connection =
            client.get_multiplexed_async_connection_with_config(&config).await.map_err(cause)?;
        *self.has_replica.lock() = None;
        Ok(open.insert((connection, client.get_connection_info().addr().clone())).clone())
    }

    async fn is_replaced(&self, server: &ConnectionAddr) -> bool {
        self.address.service.is_some()
            && self
                .address
                .primary()
                .await
                .is_ok_and(|it| it.get_connection_info().addr() != server)
    }

    async fn until_replaced(&self, server: &ConnectionAddr) {
        sleep(FOLLOW_INTERVAL).await;
        while !self.is_replaced(server).await {
            sleep(FOLLOW_INTERVAL).await;
        }
    }

    /// Under Sentinel, waits until a replica has all that was written, so that a failover loses none
    /// of it. A primary with no working replica goes on alone, unless it has been replaced.
    pub async fn await_replica(&self) -> Result<(), StoreError> {
        if self.address.service.is_none() {
            return Ok(());
        }
        let known = self.has_replica.lock().filter(|(_, at)| at.elapsed() < REPLICA_CHECK_INTERVAL);
        let (has_replica, checked_at) = match known {
            Some(known) => known,
            None => {
                let info: String = self.query(cmd("INFO").arg("replication")).await?;
                let is_in_step = |line: &str| {
                    line.contains("state=online")
                        && (line.ends_with("lag=0") || line.ends_with("lag=1"))
                };
                (info.lines().any(is_in_step), Instant::now())
            }
        };
        let is_copied =
            has_replica && self.query::<u32>(cmd("WAIT").arg(1).arg(REPLICA_TIMEOUT_MS)).await? > 0;
        *self.has_replica.lock() = Some((is_copied, checked_at));
        if !is_copied && (has_replica || known.is_none()) {
            let (_, server) = self.connect().await.map_err(|cause| self.unavailable(cause))?;
            if self.is_replaced(&server).await {
                *self.open.lock().await = None;
                return Err(self.unavailable("Sentinel has named another primary".into()));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sentinels_share_one_login_which_no_message_shows() {
        let address =
            Address::parse("rediss+sentinel://:se,cret@a:26379,b:26380/main", false).unwrap();
        assert_eq!(address.name, "Redis `main` of the Sentinels at a:26379,b:26380");
        assert!(address.servers.iter().all(|it| it.redis_settings().password() == Some("se,cret")));
        assert!(matches!(
            Address::parse("redis+sentinel://a:1/main", false),
            Err(StoreError::Plaintext(_))
        ));
        assert!(matches!(
            Address::parse("redis+sentinel://a:1", true),
            Err(StoreError::RedisUrl(_))
        ));
    }
}

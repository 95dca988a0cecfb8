//! Dataset text in an object store, where a standby on another machine finds it.
//!
//! Each upload becomes two objects under `v1/` and the hash of its namespace. `NAME.pack` holds the
//! chunks one after another. `NAME.index`, written second, lists each one's hash and length.

use std::{collections::HashMap, env, path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use evalsweep_core::Digest;
use evalsweep_proto::is_loopback;
use futures::{StreamExt, TryStreamExt};
use object_store::{
    ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    gcp::GoogleCloudStorageBuilder,
    path::Path,
};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::ChunkStoreError;

const RECORD_BYTES: usize = 20;
const PARALLEL_READS: usize = 16;
/// With none of these, the clients would ask the machine's metadata service for keys.
const AWS_LOGINS: &[&str] = &["AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"];
const GOOGLE_LOGINS: &[&str] = &["GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_SERVICE_ACCOUNT"];

/// The pack of each chunk.
type Index = HashMap<Digest, Digest>;

/// Every method but `open` blocks.
pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    root: Path,
    runtime: Handle,
    /// By namespace. Only the leader writes, so what it has read once stays true.
    indexes: Mutex<clru::CLruCache<String, Index>>,
}

fn failed(error: impl std::fmt::Display) -> ChunkStoreError {
    ChunkStoreError::Bucket(error.to_string())
}

fn records(index: &[u8]) -> impl Iterator<Item = (Digest, usize)> {
    let records = index.as_chunks::<RECORD_BYTES>().0.iter();
    records.map(|&[digest @ .., a, b, c, d]| {
        (Digest(digest), u32::from_le_bytes([a, b, c, d]) as usize)
    })
}

impl Bucket {
    pub fn is_url(location: &str) -> bool {
        location.contains("://")
    }

    /// Where this machine keeps its copy of the bucket's text.
    pub fn cache_folder(url: &str) -> Option<PathBuf> {
        let cache = env::var_os("XDG_CACHE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
        let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")))?;
        Some(cache.join(format!("evalsweep/text-{}", Digest::of(url.as_bytes()))))
    }

    /// Fails unless the bucket can be listed.
    pub async fn open(url: &str, plaintext: bool) -> Result<Self, ChunkStoreError> {
        let retry = RetryConfig {
            max_retries: 3,
            retry_timeout: Duration::from_secs(10),
            ..RetryConfig::default()
        };
        let has_login = |names: &[&str]| {
            let may_ask_metadata =
                matches!(env::var("EVALSWEEP_CLOUD_METADATA").as_deref(), Ok("1" | "true"));
            match may_ask_metadata
                || names.iter().any(|name| env::var_os(name).is_some_and(|it| !it.is_empty()))
            {
                true => Ok(()),
                false => Err(failed(format!(
                    "set {}, or EVALSWEEP_CLOUD_METADATA=1 to use the machine's own role",
                    names[0]
                ))),
            }
        };
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let store: Arc<dyn ObjectStore> = match scheme {
            "s3" => {
                has_login(AWS_LOGINS)?;
                let builder = AmazonS3Builder::from_env().with_url(url).with_retry(retry);
                let endpoint = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint]
                    .iter()
                    .find_map(|key| builder.get_config_value(key));
                let endpoint = endpoint
                    .and_then(|it| reqwest::Url::parse(&it).ok())
                    .filter(|it| it.scheme() == "http");
                if endpoint.is_some_and(|it| !plaintext && !it.host_str().is_some_and(is_loopback))
                {
                    return Err(failed(
                        "its address is not encrypted; use https://, or pass --plaintext if the network is trusted",
                    ));
                }
                Arc::new(builder.with_allow_http(true).build().map_err(failed)?)
            }
            "gs" => {
                has_login(GOOGLE_LOGINS)?;
                Arc::new(
                    GoogleCloudStorageBuilder::from_env()
                        .with_url(url)
                        .with_retry(retry)
                        .build()
                        .map_err(failed)?,
                )
            }
            _ => {
                return Err(failed(format!(
                    "`{url}` is neither s3://BUCKET/PREFIX nor gs://BUCKET/PREFIX"
                )));
            }
        };
        let root = Path::from(format!("{}/v1", rest.split_once('/').unwrap_or_default().1));
        let listed = store.list_with_delimiter(Some(&root)).await;
        listed.map_err(|error| ChunkStoreError::Unlisted(error.to_string()))?;
        Ok(Self {
            store,
            root,
            runtime: Handle::current(),
            indexes: clru::CLruCache::new(super::MOST_OPEN).into(),
        })
    }

    fn folder(&self, namespace: &str) -> Path {
        Path::from(format!("{}/{}", self.root, Digest::of(namespace.as_bytes())))
    }

    fn path(&self, namespace: &str, pack: Digest, ending: &str) -> Path {
        Path::from(format!("{}/{pack}.{ending}", self.folder(namespace)))
    }

    async fn read(&self, path: &Path) -> object_store::Result<Bytes> {
        self.store.get(path).await?.bytes().await
    }

    fn with_index<T>(
        &self,
        namespace: &str,
        work: impl FnOnce(&mut Index) -> T,
    ) -> Result<T, ChunkStoreError> {
        if let Some(index) = self.indexes.lock().get_mut(namespace) {
            return Ok(work(index));
        }
        let listed =
            self.store.list(Some(&self.folder(namespace))).try_filter_map(async |object| {
                Ok(object
                    .location
                    .filename()
                    .and_then(|name| Digest::from_hex(name.strip_suffix(".index")?)))
            });
        let read = listed.map_ok(async |pack| {
            Ok((pack, self.read(&self.path(namespace, pack, "index")).await?))
        });
        let packs: Vec<_> = self
            .runtime
            .block_on(read.try_buffer_unordered(PARALLEL_READS).try_collect())
            .map_err(failed)?;
        let mut indexes = self.indexes.lock();
        // Another upload may have been noted meanwhile.
        let mut index = indexes.pop(namespace).unwrap_or_default();
        index.extend(
            packs
                .iter()
                .flat_map(|(pack, listed)| records(listed).map(|(digest, _)| (digest, *pack))),
        );
        let value = work(&mut index);
        indexes.put(namespace.to_owned(), index);
        Ok(value)
    }

    pub fn missing(
        &self,
        namespace: &str,
        mut digests: Vec<Digest>,
    ) -> Result<Vec<Digest>, ChunkStoreError> {
        self.with_index(namespace, |index| digests.retain(|digest| !index.contains_key(digest)))?;
        Ok(digests)
    }

    pub fn digests(&self, namespace: &str) -> Result<Vec<Digest>, ChunkStoreError> {
        self.with_index(namespace, |index| index.keys().copied().collect())
    }

    pub fn put(&self, namespace: &str, chunks: &[Bytes]) -> Result<(), ChunkStoreError> {
        let record = |chunk: &Bytes| {
            Digest::of(chunk).0.into_iter().chain((chunk.len() as u32).to_le_bytes())
        };
        let listed = Bytes::from_iter(chunks.iter().flat_map(record));
        let pack = Digest::of(&listed);
        let upload = async {
            self.store.put(&self.path(namespace, pack, "pack"), chunks.concat().into()).await?;
            self.store.put(&self.path(namespace, pack, "index"), listed.clone().into()).await
        };
        self.runtime.block_on(upload).map_err(failed)?;
        self.with_index(namespace, |index| {
            index.extend(records(&listed).map(|(digest, _)| (digest, pack)))
        })
    }

    /// All the chunks that were uploaded with this one.
    pub fn pack_of(&self, namespace: &str, wanted: Digest) -> Result<Vec<Bytes>, ChunkStoreError> {
        let missing = || ChunkStoreError::Missing(namespace.to_owned());
        let pack =
            self.with_index(namespace, |index| index.get(&wanted).copied())?.ok_or_else(missing)?;
        let (index, pack) =
            (self.path(namespace, pack, "index"), self.path(namespace, pack, "pack"));
        let (listed, mut bytes) = match self
            .runtime
            .block_on(futures::future::try_join(self.read(&index), self.read(&pack)))
        {
            Err(object_store::Error::NotFound { .. }) => Default::default(),
            read => read.map_err(failed)?,
        };
        let chunks = Vec::from_iter(
            records(&listed).map(|(_, length)| bytes.split_to(length.min(bytes.len()))),
        );
        if !chunks.iter().any(|chunk| Digest::of(chunk) == wanted) {
            // A manifest vouches for all its chunks, so all must go for a client to upload any again.
            tracing::warn!(
                "the object store's text of run `{namespace}` is damaged, and is removed"
            );
            self.remove(namespace)?;
            return Err(missing());
        }
        Ok(chunks)
    }

    pub fn remove(&self, namespace: &str) -> Result<(), ChunkStoreError> {
        self.indexes.lock().pop(namespace);
        let paths =
            self.store.list(Some(&self.folder(namespace))).map_ok(|object| object.location).boxed();
        self.runtime
            .block_on(self.store.delete_stream(paths).try_for_each(async |_| Ok(())))
            .map_err(failed)
    }
}

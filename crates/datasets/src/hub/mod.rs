//! `hf://OWNER/NAME/CONFIG`: datasets on Hugging Face, kept in its usual cache.

mod api;
mod select;

use std::{
    env, fs,
    panic::resume_unwind,
    path::{Path, PathBuf},
    thread,
};

use evalsweep_core::Hasher;

use self::api::{Api, ApiError};
use super::{DataFile, DatasetError, layout::Layout, shards};

pub struct Hub {
    cache: PathBuf,
    endpoint: String,
    token: Option<String>,
    is_offline: bool,
}

impl Hub {
    pub fn from_env() -> Result<Self, String> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let home = variable("HF_HOME").map(PathBuf::from);
        let cache = variable("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".cache")));
        let home = home.or_else(|| Some(cache?.join("huggingface")));
        let home = home.ok_or("there is no home folder; set HF_HOME")?;
        let token_file = variable("HF_TOKEN_PATH").map_or(home.join("token"), PathBuf::from);
        let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(token_file).ok());
        let is_on =
            |value: String| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str());
        Ok(Self {
            token: token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()),
            cache: variable("HF_HUB_CACHE").map_or(home.join("hub"), PathBuf::from),
            endpoint: variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()),
            is_offline: variable("HF_HUB_OFFLINE").is_some_and(is_on),
        })
    }

    /// `address` is what follows `hf://`.
    pub fn fetch(&self, address: &str, revision: &str) -> Result<Layout, DatasetError> {
        let refused = |problem: &str| DatasetError::new(format!("hf://{address}"), problem);
        let mut segments = address.trim_matches('/').splitn(3, '/');
        let (Some(owner), Some(name)) = (segments.next(), segments.next()) else {
            return Err(refused("write the address as hf://OWNER/NAME/CONFIG"));
        };
        let (repo, config) = (format!("{owner}/{name}"), segments.next().unwrap_or_default());
        // Version 1 could list several variants as one dataset.
        let record = |version| {
            let key = Hasher::new(&format!("hub files, version {version}"))
                .text(address)
                .text(revision)
                .finish();
            self.cache.join(format!("evalsweep/{key}.json"))
        };
        let is_one_table = |files: &Files| {
            shards::one_table(&Vec::from_iter(files.iter().map(|(name, _)| name.as_str()))).is_ok()
        };
        let known = downloaded(&record(2)).or_else(|| downloaded(&record(1)).filter(is_one_table));
        let download = || self.download(&repo, revision, config);
        // The blocking client must not run on a thread of the async runtime.
        let download = || {
            thread::scope(|scope| scope.spawn(download).join())
                .unwrap_or_else(|it| resume_unwind(it))
        };
        let files = match known {
            Some(files) if self.is_offline || is_commit(revision) => files,
            None if self.is_offline => {
                return Err(refused(
                    "HF_HUB_OFFLINE is set, and it was never downloaded whole; run `plan` once without it",
                ));
            }
            known => match (download(), known) {
                (Ok(files), _) => {
                    let files = files.map_err(|problem| refused(&problem))?;
                    if let Err(error) = remember(&record(2), &files) {
                        tracing::warn!("hf://{address} will not be usable offline: {error}");
                    }
                    files
                }
                (Err(error), Some(files)) if error.may_pass() => {
                    tracing::warn!("hf://{address}: {error}; using the cached copy");
                    files
                }
                (Err(error), _) => {
                    return Err(DatasetError {
                        may_pass: error.may_pass(),
                        ..refused(&error.to_string())
                    });
                }
            },
        };
        Ok(layout(&repo, files))
    }

    /// The inner error is an address that means no one table.
    fn download(
        &self,
        repo: &str,
        revision: &str,
        config: &str,
    ) -> Result<Result<Files, String>, ApiError> {
        let api = Api::new(&self.endpoint, self.token.as_deref())?;
        let listing = api.listing(repo, revision)?;
        if !is_commit(&listing.sha) {
            return Err(ApiError::Failed("the hub named no commit".into()));
        }
        // By commit, so that all files are of one version even if the branch moves meanwhile.
        let snapshot = self.cache.join(format!(
            "datasets--{}/snapshots/{}",
            repo.replace('/', "--"),
            listing.sha
        ));
        let listed = Vec::from_iter(listing.siblings.into_iter().map(|file| file.rfilename));
        let files = select::select(&listed, &listing.card, config);
        let files = files.map(|names| {
            Files::from_iter(names.into_iter().map(|it| (it.to_owned(), snapshot.join(it))))
        });
        for (name, path) in files.iter().flatten().filter(|(_, path)| !path.exists()) {
            tracing::info!("downloading hf://{repo}/{name}");
            api.download(repo, &listing.sha, name, path)?;
        }
        Ok(files)
    }
}

pub(crate) fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Each file's name in the repository, and its place in the cache.
type Files = Vec<(String, PathBuf)>;

/// The cache alone cannot tell a whole dataset from some of its shards, so a finished download
/// leaves a record.
fn remember(record: &Path, files: &Files) -> std::io::Result<()> {
    fs::create_dir_all(record.parent().unwrap_or(record))?;
    fs::write(record, serde_json::to_vec(files)?)
}

fn downloaded(record: &Path) -> Option<Files> {
    let files: Files = serde_json::from_slice(&fs::read(record).ok()?).ok()?;
    files.iter().all(|(_, path)| path.exists()).then_some(files)
}

fn layout(repo: &str, files: Files) -> Layout {
    let file = |(name, path): (_, PathBuf)| DataFile {
        label: format!("hf://{repo}/{name}").into(),
        ..DataFile::new(&path)
    };
    let files: Vec<DataFile> = files.into_iter().map(file).collect();
    match files.as_slice() {
        [inputs, outputs] if inputs.is_zip() => {
            Layout::Pairs { inputs: inputs.clone(), outputs: outputs.clone() }
        }
        [only] if only.is_zip() => Layout::Zip(only.clone()),
        _ => Layout::Tables(files),
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Write},
        net::{TcpListener, TcpStream},
        sync::{Arc, Mutex},
        thread,
    };

    use serde_json::json;

    use super::*;

    const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
    const FILES: [&str; 5] = [
        "README.md",
        "benchmark/test-00000-of-00001.jsonl",
        "sample/test-00001-of-00002.jsonl",
        "sample/test-00000-of-00002.jsonl",
        "sample/train-00000-of-00001.jsonl",
    ];

    /// A stand-in for the hub that wants a token, and the paths it was asked for.
    fn stand_in(cache: &Path) -> (Hub, Arc<Mutex<Vec<String>>>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = asked.clone();
        thread::spawn(move || listener.incoming().for_each(|to| answer(to.unwrap(), &log)));
        (
            Hub { cache: cache.into(), endpoint, is_offline: false, token: Some("secret".into()) },
            asked,
        )
    }

    fn answer(mut stream: TcpStream, log: &Mutex<Vec<String>>) {
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let path = head[0].split(' ').nth(1).unwrap().to_owned();
        log.lock().unwrap().push(path.clone());
        let status =
            if head.iter().any(|line| line.ends_with("Bearer secret")) { 200 } else { 401 };
        let body = match path.split_once(&format!("/resolve/{COMMIT}/")) {
            Some((_, name)) => json!({"file": name}).to_string(),
            None => {
                json!({"sha": COMMIT, "siblings": FILES.map(|name| json!({"rfilename": name}))})
                    .to_string()
            }
        };
        let (etag, size) = (path.replace(['/', '.'], "-"), body.len());
        let reply = format!(
            "HTTP/1.1 {status} Status\r\nconnection: close\r\netag: {etag}\r\n\
             x-repo-commit: {COMMIT}\r\ncontent-range: bytes 0-0/{size}\r\n\
             content-length: {size}\r\n\r\n{body}"
        );
        stream.write_all(reply.as_bytes()).unwrap();
    }

    fn files_read(hub: &Hub, revision: &str) -> Vec<serde_json::Value> {
        let records = hub.fetch("lab/bench/sample", revision).unwrap().records().unwrap();
        records.map(|record| record.unwrap().row["file"].clone()).collect()
    }

    #[test]
    fn the_test_split_is_downloaded_once_and_then_serves_offline() {
        let cache = tempfile::tempdir().unwrap();
        let (mut hub, asked) = stand_in(cache.path());
        assert_eq!(files_read(&hub, "main"), [FILES[3], FILES[2]]);
        asked.lock().unwrap().clear();
        files_read(&hub, "main");
        assert_eq!(*asked.lock().unwrap(), ["/api/datasets/lab/bench/revision/main"]);

        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        hub.endpoint = format!("http://{}", silent.local_addr().unwrap());
        thread::spawn(move || silent.incoming().for_each(drop));
        assert_eq!(files_read(&hub, "main"), [FILES[3], FILES[2]]);
    }

    #[test]
    fn a_pinned_commit_needs_the_network_only_once() {
        let cache = tempfile::tempdir().unwrap();
        let (hub, asked) = stand_in(cache.path());
        files_read(&hub, COMMIT);
        asked.lock().unwrap().clear();
        assert_eq!(files_read(&hub, COMMIT).len(), 2);
        assert!(asked.lock().unwrap().is_empty());
    }

    #[test]
    fn a_wrong_config_or_token_is_named() {
        let cache = tempfile::tempdir().unwrap();
        let (mut hub, _) = stand_in(cache.path());
        let problem = hub.fetch("lab/bench/smaple", "main").err().unwrap().problem;
        assert!(problem.contains("did you mean `sample`"), "{problem}");
        let problem = hub.fetch("lab/bench", "main").err().unwrap().problem;
        assert!(problem.contains("benchmark, sample"), "{problem}");
        hub.token = Some("stale-key".into());
        let problem = hub.fetch("lab/bench/sample", "main").err().unwrap().problem;
        assert!(problem.contains("HF_TOKEN") && !problem.contains("stale-key"), "{problem}");
    }

    #[test]
    fn offline_nothing_is_asked() {
        let cache = tempfile::tempdir().unwrap();
        let (mut hub, asked) = stand_in(cache.path());
        files_read(&hub, "main");
        asked.lock().unwrap().clear();
        hub.is_offline = true;
        assert_eq!(files_read(&hub, "main").len(), 2);
        assert!(
            hub.fetch("lab/bench/benchmark", "main")
                .err()
                .unwrap()
                .problem
                .contains("HF_HUB_OFFLINE")
        );
        assert!(asked.lock().unwrap().is_empty());
    }

    #[test]
    fn a_throttled_request_is_repeated_and_the_token_follows_no_redirect_elsewhere() {
        let cache = tempfile::tempdir().unwrap();
        let (mut hub, asked) = stand_in(cache.path());
        let (front, elsewhere) = (TcpListener::bind("127.0.0.1:0").unwrap(), hub.endpoint.clone());
        hub.endpoint = format!("http://{}", front.local_addr().unwrap());
        thread::spawn(move || {
            for head in [
                "429 Slow\r\nretry-after: 0".to_owned(),
                format!("302 Found\r\nlocation: {elsewhere}/moved"),
            ] {
                let (mut stream, _) = front.accept().unwrap();
                BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
                write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
                    .unwrap();
            }
        });
        assert!(hub.fetch("lab/bench/sample", "main").err().unwrap().problem.contains("401"));
        assert_eq!(*asked.lock().unwrap(), ["/moved"]);
    }
}

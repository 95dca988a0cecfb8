//! `hf://OWNER/NAME/CONFIG`: datasets on Hugging Face, kept in its usual cache.

use std::{
    collections::BTreeSet,
    env, fs,
    io::{IsTerminal, stderr},
    path::{Path, PathBuf},
};

use evalsweep_grid::{Hasher, text::suggestion};
use hf_hub::{
    Cache, Repo, RepoType,
    api::sync::{ApiBuilder, ApiError, ApiRepo},
};

use super::{
    DataFile, extension,
    layout::{FORMATS, Layout, NOT_DATA},
};

const SPLITS: [&str; 4] = ["test", "validation", "dev", "train"];
const DOWNLOAD_RETRIES: usize = 3;

pub struct Hub {
    cache: Cache,
    endpoint: Option<String>,
    token: Option<String>,
}

impl Hub {
    pub fn from_env() -> Result<Self, String> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let home = variable("HF_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(env::home_dir()?.join(".cache/huggingface")));
        let home = Cache::new(home.ok_or("there is no home folder; set HF_HOME")?.join("hub"));
        Ok(Self {
            token: variable("HF_TOKEN").or_else(|| home.token()),
            cache: variable("HF_HUB_CACHE").map_or(home, |path| Cache::new(path.into())),
            endpoint: variable("HF_ENDPOINT").map(|url| url.trim_end_matches('/').to_owned()),
        })
    }

    /// `address` is what follows `hf://`.
    pub fn fetch(&self, address: &str, revision: &str) -> Result<Layout, String> {
        let mut segments = address.trim_matches('/').splitn(3, '/');
        let (Some(owner), Some(name)) = (segments.next(), segments.next()) else {
            return Err("write the address as hf://OWNER/NAME/CONFIG".into());
        };
        let (repo, config) = (format!("{owner}/{name}"), segments.next().unwrap_or_default());
        let key = Hasher::new("hub files, version 1").text(address).text(revision).finish();
        let record = self.cache.path().join(format!("evalsweep/{key}.json"));
        let is_commit = revision.len() == 40 && revision.bytes().all(|b| b.is_ascii_hexdigit());
        let known = downloaded(&record);
        if let Some(files) = known.clone().filter(|_| is_commit) {
            return Ok(layout(&repo, files));
        }
        let info = match (self.repo(&repo, revision)?.info(), known) {
            (Ok(info), _) => info,
            (Err(error), Some(files)) if !is_refusal(&error) => {
                tracing::warn!("hf://{address} cannot be reached ({error}); using the cached copy");
                return Ok(layout(&repo, files));
            }
            (Err(error), _) => return Err(explain(&error)),
        };
        // By commit, so that all files are of one version even if the branch moves meanwhile.
        let pinned = self.repo(&repo, &info.sha)?;
        let listed: Vec<String> = info.siblings.into_iter().map(|file| file.rfilename).collect();
        let mut files = Vec::new();
        for name in select(&listed, config)? {
            let path = pinned.get(name).map_err(|error| format!("{name}: {}", explain(&error)))?;
            files.push((name.to_owned(), path));
        }
        if let Err(error) = remember(&record, &files) {
            tracing::warn!("hf://{address} will not be usable offline: {error}");
        }
        Ok(layout(&repo, files))
    }

    fn repo(&self, id: &str, revision: &str) -> Result<ApiRepo, String> {
        let mut api = ApiBuilder::from_cache(self.cache.clone())
            .with_token(self.token.clone())
            .with_retries(DOWNLOAD_RETRIES)
            .with_progress(stderr().is_terminal());
        if let Some(endpoint) = &self.endpoint {
            api = api.with_endpoint(endpoint.clone());
        }
        let api = api.build().map_err(|error| explain(&error))?;
        Ok(api.repo(Repo::with_revision(id.into(), RepoType::Dataset, revision.into())))
    }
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
    let file = |(name, path)| DataFile { path, label: format!("hf://{repo}/{name}").into() };
    let files: Vec<DataFile> = files.into_iter().map(file).collect();
    match files.as_slice() {
        [inputs, outputs] if inputs.is_zip() => {
            Layout::Pairs { inputs: inputs.clone(), outputs: outputs.clone() }
        }
        [only] if only.is_zip() => Layout::Zip(only.clone()),
        _ => Layout::Tables(files),
    }
}

/// `config` is a folder of the repository, perhaps followed by a split, or one file.
fn select<'a>(listed: &'a [String], config: &str) -> Result<Vec<&'a str>, String> {
    let is_plain =
        |name: &&str| name.split('/').all(|part| !part.is_empty() && !part.starts_with('.'));
    let mut names: Vec<&str> = listed.iter().map(String::as_str).filter(is_plain).collect();
    names.retain(|name| !NOT_DATA.iter().any(|other| name.ends_with(other)));
    names.sort_unstable();
    if let Some(file) = names.iter().find(|name| **name == config) {
        return Ok(vec![file]);
    }
    let zip = |word| names.iter().find(|name| name.contains(word) && name.ends_with(".zip"));
    if let ("", Some(inputs), Some(outputs)) = (config, zip("inputs"), zip("outputs")) {
        return Ok(vec![inputs, outputs]);
    }
    names.retain(|name| FORMATS.contains(&extension(Path::new(name)).as_str()));
    let (folder, last) = config.rsplit_once('/').unwrap_or(("", config));
    let (folder, split) =
        if SPLITS.contains(&last) { (folder, Some(last)) } else { (config, None) };
    let folder = if folder == "default" { "" } else { folder };
    let configs: BTreeSet<&str> = names.iter().map(|name| config_of(name)).collect();
    let folder =
        configs.first().filter(|_| folder.is_empty() && configs.len() == 1).unwrap_or(&folder);
    names.retain(|name| config_of(name) == *folder);
    let splits: BTreeSet<_> = names.iter().filter_map(|name| split_of(name)).collect();
    let split = split.or(splits.get("test").copied());
    if split.is_none() && splits.len() > 1 {
        let splits = Vec::from_iter(splits).join(", ");
        return Err(format!("it has no `test` split; end the address with one of {splits}"));
    }
    names.retain(|name| split.is_none() || split_of(name) == split);
    let of_format = |format: &&str| -> Vec<&str> {
        names.iter().copied().filter(|name| extension(Path::new(name)) == *format).collect()
    };
    FORMATS.iter().map(of_format).find(|files| !files.is_empty()).ok_or_else(|| {
        let hint = suggestion(config, configs.iter().copied().filter(|name| !name.is_empty()));
        format!("the repository has no data files for the config `{config}`{hint}")
    })
}

/// The folder that a file lies in, apart from `data` and a split's.
fn config_of(name: &str) -> &str {
    let folders = name.rsplit_once('/').map_or("", |(folders, _)| folders);
    folders.split('/').find(|part| *part != "data" && !SPLITS.contains(part)).unwrap_or_default()
}

pub fn split_of(name: &str) -> Option<&str> {
    name.rsplit(['/', '-', '_', '.']).find(|word| SPLITS.contains(word))
}

fn is_refusal(error: &ApiError) -> bool {
    let text = error.to_string();
    ["401", "403", "404"].iter().any(|code| text.ends_with(&format!("status: {code}")))
}

fn explain(error: &ApiError) -> String {
    match is_refusal(error) {
        true => format!(
            "Hugging Face has no such dataset or revision, or it is private ({error}); \
             check the address, or set HF_TOKEN"
        ),
        false => format!("the download failed ({error}); check the network and HF_ENDPOINT"),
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
        let endpoint = Some(format!("http://{}", listener.local_addr().unwrap()));
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = asked.clone();
        thread::spawn(move || listener.incoming().for_each(|to| answer(to.unwrap(), &log)));
        (Hub { cache: Cache::new(cache.into()), endpoint, token: Some("secret".into()) }, asked)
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
        hub.endpoint = Some(format!("http://{}", silent.local_addr().unwrap()));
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
        let problem = hub.fetch("lab/bench/smaple", "main").err().unwrap();
        assert!(problem.contains("did you mean `sample`"), "{problem}");
        let problem = hub.fetch("lab/bench", "main").err().unwrap();
        assert!(problem.contains("benchmark, sample"), "{problem}");
        hub.token = Some("stale-key".into());
        let problem = hub.fetch("lab/bench/sample", "main").err().unwrap();
        assert!(problem.contains("HF_TOKEN") && !problem.contains("stale-key"), "{problem}");
    }

    #[test]
    fn an_address_may_name_a_split_a_file_or_a_pair_of_zips() {
        let listed = FILES.map(String::from);
        assert_eq!(select(&listed, "sample/train").unwrap(), [FILES[4]]);
        assert_eq!(select(&listed, FILES[2]).unwrap(), [FILES[2]]);
        let zips = ["set_outputs.zip", "set_inputs.zip"].map(String::from);
        assert_eq!(select(&zips, "").unwrap(), ["set_inputs.zip", "set_outputs.zip"]);
    }
}

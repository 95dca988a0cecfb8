//! The operator's file of the models that a worker may start. A grid only picks names from it.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::{Path, PathBuf},
};

use evalsweep_core::pattern;
use evalsweep_grid::settings;
use serde::Deserialize;
use serde_json::Value;

use evalsweep_providers::{SetupError, http::Env, identify_weights};

use crate::{
    checkpoint,
    gpus::{self, Gpu},
};

const VLLM: [&str; 7] = [
    "vllm",
    "serve",
    "{path}",
    "--served-model-name={name}",
    "--host=127.0.0.1",
    "--port={port}",
    "--tensor-parallel-size={gpus}",
];
const LOAD_TIMEOUT_SECONDS: u64 = 3600;
/// The values that vLLM takes, from its default up.
const LORA_RANKS: [u64; 7] = [16, 32, 64, 128, 256, 320, 512];
/// Each takes memory from the prompt cache.
const MOST_LORAS: usize = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    gpus: Option<Vec<Value>>,
    command: Option<Vec<String>>,
    load_timeout_seconds: Option<u64>,
    models: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    path: Option<String>,
    folder: Option<PathBuf>,
    gpus: Option<u32>,
    #[serde(default)]
    args: Vec<String>,
    adapter_of: Option<String>,
}

pub struct ServeFile {
    pub(super) gpus: Vec<Gpu>,
    pub(super) load_timeout_seconds: u64,
    command: Option<Vec<String>>,
    entries: Vec<Entry>,
}

/// One name that a grid may use.
#[derive(Clone, PartialEq)]
pub(super) struct Weights {
    pub name: String,
    pub path: String,
    /// The path, with a hash of what is there now.
    pub identity: String,
    pub gpus: u32,
    pub args: Vec<String>,
    pub adapter_of: Option<String>,
}

pattern!(WINDOW, r"(?:^| )(?:--max[-_]model[-_]len|--context-length)[= ](\d+)(?: |$)");

impl ServeFile {
    /// As the words of its command state it, for vLLM or SGLang.
    pub(super) fn window(&self, weights: &Weights) -> Option<u32> {
        WINDOW.captures_iter(&self.command(weights, 0).join(" ")).last()?[1].parse().ok()
    }
    pub fn read(path: &Path, env: &Env) -> Result<Self, SetupError> {
        let read = || {
            let document =
                settings::typed(settings::read(path)?.into()).map_err(|error| error.to_string())?;
            Self::check(document, env)
        };
        read().map_err(|reason| SetupError::ServeFile { path: path.display().to_string(), reason })
    }

    fn check(
        Document { gpus, command, load_timeout_seconds, models }: Document,
        env: &Env,
    ) -> Result<Self, String> {
        let name = |gpu: Value| gpu.as_str().map_or(gpu.to_string(), str::to_owned);
        let gpus = gpus::find(gpus.map(|gpus| gpus.into_iter().map(name).collect()), env)?;
        let devices = BTreeSet::from_iter(gpus.iter().map(|gpu| &gpu.name));
        let is_device = |gpu: &String| {
            !gpu.is_empty() && gpu.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        if gpus.is_empty() {
            return Err("no GPU is visible; list them, as in `gpus = [0, 1]`".into());
        }
        if !devices.iter().copied().all(is_device) || devices.len() < gpus.len() {
            return Err("`gpus` must list each GPU's number or UUID once".into());
        }
        if command.as_ref().is_some_and(|words| !words.iter().any(|word| word.contains("{port}"))) {
            return Err(
                "`command` must hold `{port}`, where its server is to listen on 127.0.0.1".into()
            );
        }
        let mut names = HashSet::new();
        for entry in &models {
            let is_new = names.insert(&entry.name);
            let checked = if is_new {
                entry.check(&models, gpus.len())
            } else {
                Err("it is listed twice".into())
            };
            checked.map_err(|problem| format!("model `{}`: {problem}", entry.name))?;
        }
        let load_timeout_seconds = load_timeout_seconds.unwrap_or(LOAD_TIMEOUT_SECONDS);
        Ok(Self { gpus, load_timeout_seconds, command, entries: models })
    }

    /// Each name with its path, and whether its weights are whole. It looks into the folders, where a
    /// training run may have written more since.
    fn paths(&self) -> impl Iterator<Item = (&Entry, String, String, bool)> {
        self.entries.iter().flat_map(|entry| {
            let subfolders =
                entry.folder.iter().flat_map(fs::read_dir).flatten().flatten().map(|it| it.path());
            let found = subfolders.filter(|it| it.is_dir()).filter_map(move |subfolder| {
                let name = format!("{}/{}", entry.name, subfolder.file_name()?.to_str()?);
                Some((
                    entry,
                    name,
                    subfolder.to_str()?.to_owned(),
                    checkpoint::is_finished(&subfolder),
                ))
            });
            let own = entry.path.iter().map(move |path| {
                (
                    entry,
                    entry.name.clone(),
                    path.clone(),
                    !checkpoint::lacks_weights(Path::new(path)),
                )
            });
            own.chain(found)
        })
    }

    /// Those that can be loaded, and the names of those that are still being written.
    pub(super) fn weights(&self) -> (Vec<Weights>, Vec<String>) {
        let (whole, unfinished): (Vec<_>, Vec<_>) =
            self.paths().partition(|(.., is_whole)| *is_whole);
        let weights = whole.into_iter().map(|(entry, name, path, _)| Weights {
            name,
            identity: identify_weights(&path),
            path,
            gpus: entry.gpus.unwrap_or(1),
            args: entry.args.clone(),
            adapter_of: entry.adapter_of.clone(),
        });
        (weights.collect(), unfinished.into_iter().map(|(_, name, ..)| name).collect())
    }

    /// By default vLLM takes adapters only up to rank 16, and runs one of them at a time.
    fn adapter_flags(&self, name: &str) -> Vec<String> {
        if !self.has_adapters(name) {
            return Vec::new();
        }
        let adapters = self.paths().filter(|(entry, ..)| entry.adapter_of.as_deref() == Some(name));
        let ranks = Vec::from_iter(
            adapters.map(|(_, _, path, _)| checkpoint::adapter_rank(Path::new(&path))),
        );
        let rank = LORA_RANKS.into_iter().find(|rank| ranks.iter().all(|it| *it <= Some(*rank)));
        let mut flags = vec![
            "--enable-lora".into(),
            format!("--max-loras={}", ranks.len().clamp(1, MOST_LORAS)),
        ];
        flags.extend(rank.map(|rank| format!("--max-lora-rank={rank}")));
        flags
    }

    pub(super) fn has_adapters(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.adapter_of.as_deref() == Some(name))
    }

    pub(super) fn command(&self, weights: &Weights, port: u16) -> Vec<String> {
        let values = [
            ("{name}", weights.name.clone()),
            ("{path}", weights.path.clone()),
            ("{port}", port.to_string()),
            ("{gpus}", weights.gpus.to_string()),
        ];
        // Piece by piece, so that a brace in a value is never filled in.
        let fill = |piece: &str| {
            let filled = values
                .iter()
                .find_map(|(blank, value)| Some(format!("{}{value}", piece.strip_suffix(blank)?)));
            filled.unwrap_or_else(|| piece.to_owned())
        };
        let usual = || {
            VLLM.into_iter().map(String::from).chain(self.adapter_flags(&weights.name)).collect()
        };
        let words = self.command.clone().unwrap_or_else(usual);
        words
            .iter()
            .map(|word| word.split_inclusive('}').map(fill).collect())
            .chain(weights.args.iter().cloned())
            .collect()
    }
}

impl Entry {
    fn check(&self, all: &[Self], gpus: usize) -> Result<(), String> {
        let is_parent = |name: &String| {
            all.iter().any(|it| it.name == *name && it.path.is_some() && it.adapter_of.is_none())
        };
        match (&self.folder, &self.adapter_of, self.gpus.unwrap_or(1) as usize) {
            _ if self.name.trim().is_empty() => Err("it needs a name".into()),
            _ if self.path.is_some() == self.folder.is_some() => {
                Err("give it either a `path` or a `folder`".into())
            }
            (Some(folder), ..) if !folder.is_dir() => {
                Err(format!("its `folder`, {}, does not exist", folder.display()))
            }
            (_, Some(parent), _) if !is_parent(parent) => {
                Err(format!("`adapter_of` names `{parent}`, which is no model with a `path` here"))
            }
            (_, Some(_), _) if self.gpus.is_some() || !self.args.is_empty() => {
                Err("an adapter runs in its parent's server; put `gpus` and `args` there".into())
            }
            (.., needed) if needed == 0 || needed > gpus => Err(format!(
                "it needs {needed} GPUs, and may have from 1 to the {gpus} that there are"
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_finished_subfolders_are_models_and_their_names_stay_text() {
        let root = tempfile::tempdir().unwrap();
        for (folder, files) in [
            ("{port}", "config.json model.safetensors"),
            ("no-weights", "config.json"),
            ("half", "config.json model-00001-of-00002.safetensors"),
            ("tmp-checkpoint-9", "config.json model.safetensors"),
        ] {
            fs::create_dir(root.path().join(folder)).unwrap();
            files
                .split(' ')
                .for_each(|file| fs::write(root.path().join(folder).join(file), "{}").unwrap());
        }
        let document = serde_json::json!({"gpus": [0], "command": ["s", "{name}:{port}"], "models": [{"name": "run", "folder": root.path()}]});
        let file = ServeFile::check(settings::typed(document).unwrap(), &Env::new()).unwrap();
        let commands = Vec::from_iter(file.weights().0.iter().map(|it| file.command(it, 80)));
        assert_eq!(commands, [["s", "run/{port}:80"]]);
    }
}

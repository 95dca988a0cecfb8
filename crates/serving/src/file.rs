//! The operator's file of the models that a worker may start. A grid only picks names from it.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use evalsweep_core::pattern;
use evalsweep_grid::settings;
use serde::Deserialize;
use serde_json::Value;

use evalsweep_providers::{SetupError, http::Env, identify_weights};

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
    /// As `CUDA_VISIBLE_DEVICES` names them.
    pub(super) gpus: Vec<String>,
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
        let gpus =
            gpus.map_or_else(|| visible_gpus(env), |gpus| gpus.into_iter().map(name).collect());
        let is_device = |gpu: &String| {
            !gpu.is_empty() && gpu.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        if gpus.is_empty() {
            return Err("no GPU is visible; list them, as in `gpus = [0, 1]`".into());
        }
        if !gpus.iter().all(is_device) || BTreeSet::from_iter(&gpus).len() < gpus.len() {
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

    /// Looks into the folders, where a training run may have finished more since.
    pub(super) fn weights(&self) -> Vec<Weights> {
        let mut all = Vec::new();
        for Entry { name, path, folder, gpus, args, adapter_of } in &self.entries {
            let subfolders =
                folder.iter().flat_map(fs::read_dir).flatten().flatten().map(|it| it.path());
            let finished = subfolders.filter(|it| is_finished(it)).filter_map(|subfolder| {
                Some((
                    format!("{name}/{}", subfolder.file_name()?.to_str()?),
                    subfolder.to_str()?.to_owned(),
                ))
            });
            let found = BTreeSet::from_iter(
                path.iter().map(|path| (name.clone(), path.clone())).chain(finished),
            );
            all.extend(found.into_iter().map(|(name, path)| Weights {
                name,
                identity: identify_weights(&path),
                path,
                gpus: gpus.unwrap_or(1),
                args: args.clone(),
                adapter_of: adapter_of.clone(),
            }));
        }
        all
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
        let usual =
            VLLM.into_iter().chain(self.has_adapters(&weights.name).then_some("--enable-lora"));
        let words = self.command.clone().unwrap_or_else(|| usual.map(String::from).collect());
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

fn visible_gpus(env: &Env) -> Vec<String> {
    let listed = env.get("CUDA_VISIBLE_DEVICES").cloned().or_else(|| {
        let output = Command::new("nvidia-smi")
            .args(["--query-gpu=uuid", "--format=csv,noheader"])
            .output()
            .ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    });
    listed
        .unwrap_or_default()
        .split([',', '\n'])
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .map(String::from)
        .collect()
}

/// It has a config and all of its weights, and nothing in it is still being written.
fn is_finished(folder: &Path) -> bool {
    let is_temporary = |name: &str| {
        name.starts_with("tmp")
            || [".tmp", ".part", ".incomplete"].iter().any(|end| name.ends_with(end))
    };
    let files = Vec::from_iter(
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|it| it.file_name().into_string().ok()),
    );
    let has =
        |endings: &[&str]| files.iter().any(|file| endings.iter().any(|end| file.ends_with(end)));
    // As in model-00001-of-00004.safetensors.
    let lacks_shards = |file: &String| {
        let Some((_, of_total)) = file.rsplit_once("-of-") else { return false };
        let total = of_total.split('.').next().and_then(|total| total.parse().ok()).unwrap_or(0);
        files.iter().filter(|other| other.ends_with(&format!("-of-{of_total}"))).count() < total
    };
    folder
        .file_name()
        .and_then(|name| name.to_str())
        .is_some_and(|name| !name.starts_with('.') && !is_temporary(name))
        && has(&["config.json", "params.json", ".gguf"])
        && has(&[".safetensors", ".bin", ".pt", ".pth", ".gguf"])
        && !files.iter().any(|file| is_temporary(file) || lacks_shards(file))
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
                .for_each(|file| fs::write(root.path().join(folder).join(file), "").unwrap());
        }
        let document = serde_json::json!({"gpus": [0], "command": ["s", "{name}:{port}"], "models": [{"name": "run", "folder": root.path()}]});
        let file = ServeFile::check(settings::typed(document).unwrap(), &Env::new()).unwrap();
        let commands = Vec::from_iter(file.weights().iter().map(|it| file.command(it, 80)));
        assert_eq!(commands, [["s", "run/{port}:80"]]);
    }
}

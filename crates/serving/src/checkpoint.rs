//! Whether a folder of weights is whole, and what an adapter asks of its server.

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

use evalsweep_providers::is_weight_file;
use serde_json::Value;

/// The format allows no longer header.
const MOST_HEADER_BYTES: u64 = 100_000_000;

fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|it| it.file_name().into_string().ok()).collect()
}

fn is_temporary(name: &str) -> bool {
    name.starts_with("tmp")
        || [".tmp", ".part", ".incomplete"].iter().any(|end| name.ends_with(end))
}

/// It has a config and all of its weights, and nothing in it is still being written.
pub(super) fn is_finished(folder: &Path) -> bool {
    let (files, name) = (file_names(folder), folder.file_name().and_then(|name| name.to_str()));
    let is_config = |file: &String| {
        ["config.json", "params.json", ".gguf"].iter().any(|end| file.ends_with(end))
    };
    name.is_some_and(|name| !name.starts_with('.') && !is_temporary(name))
        && files.iter().any(is_config)
        && files.iter().any(|file| is_weight_file(file))
        && !files.iter().any(|file| is_temporary(file))
        && !lacks_weights(folder)
}

/// Whether some of its weights are missing, or shorter than they will be.
pub(super) fn lacks_weights(folder: &Path) -> bool {
    let files = file_names(folder);
    // As in model-00001-of-00004.safetensors.
    let lacks_shards = |file: &str| {
        let Some((_, of_total)) = file.rsplit_once("-of-") else { return false };
        let total = of_total.split('.').next().and_then(|total| total.parse().ok()).unwrap_or(0);
        files.iter().filter(|other| other.ends_with(&format!("-of-{of_total}"))).count() < total
    };
    let is_short = |file: &str| {
        file.ends_with(".safetensors") && is_cut_short(&folder.join(file)) == Some(true)
    };
    files.iter().any(|file| is_weight_file(file) && (lacks_shards(file) || is_short(file)))
}

/// A safetensors file starts with the length of its header, which says where each tensor ends.
fn is_cut_short(path: &Path) -> Option<bool> {
    let (mut file, mut start) = (File::open(path).ok()?, [0; 8]);
    let length = file.metadata().ok()?.len();
    if length == 0 {
        return Some(true);
    }
    file.read_exact(&mut start).ok()?;
    let header_bytes = Some(u64::from_le_bytes(start)).filter(|it| *it <= MOST_HEADER_BYTES)?;
    // A file that was given its length beforehand starts with zeros.
    let Some(data_bytes) = length.checked_sub(8 + header_bytes).filter(|_| header_bytes > 0) else {
        return Some(true);
    };
    let mut header = Vec::new();
    file.take(header_bytes).read_to_end(&mut header).ok()?;
    let header: Value = serde_json::from_slice(&header).ok()?;
    Some(header.as_object()?.values().any(|it| it["data_offsets"][1].as_u64() > Some(data_bytes)))
}

/// The highest rank of any of an adapter's layers.
pub(super) fn adapter_rank(folder: &Path) -> Option<u64> {
    let config: Value =
        serde_json::from_slice(&fs::read(folder.join("adapter_config.json")).ok()?).ok()?;
    let of_layers = config["rank_pattern"].as_object().into_iter().flat_map(|it| it.values());
    of_layers.chain([&config["r"]]).filter_map(Value::as_u64).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_are_whole_only_at_the_length_that_their_header_says() {
        let (root, header) = (tempfile::tempdir().unwrap(), br#"{"w":{"data_offsets":[0,64]}}"#);
        let folder = root.path().join("checkpoint-5");
        let whole = [&(header.len() as u64).to_le_bytes()[..], header, &[1; 64]].concat();
        fs::create_dir(&folder).unwrap();
        for name in ["config.json", "training_args.bin", "rng_state.pth"] {
            fs::write(folder.join(name), "{}").unwrap();
        }
        assert!(!is_finished(&folder));
        for length in [0, 20, whole.len() - 1, whole.len()] {
            fs::write(folder.join("model.safetensors"), &whole[..length]).unwrap();
            assert_eq!(is_finished(&folder), length == whole.len(), "{length}");
        }
    }
}

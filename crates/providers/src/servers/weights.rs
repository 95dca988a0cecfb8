//! Tells weights at one path from those that were there before.
//!
//! Reading them whole would take minutes, so each file is sampled. Training changes nearly every
//! number of a tensor that it touches. Times of change are not hashed, since copies differ in them.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::LazyLock,
    time::SystemTime,
};

use evalsweep_core::{Digest, Hasher, identity, pattern};
use parking_lot::Mutex;

const SAMPLES: u64 = 256;
const SAMPLE_BYTES: u64 = 4096;

pattern!(
    WEIGHT_FILE,
    r"\.(safetensors|gguf)$|^(pytorch_model|adapter_model|model|consolidated).*\.(bin|pt|pth)$"
);

type Stamp = (u64, SystemTime);

static KNOWN: LazyLock<Mutex<HashMap<PathBuf, (Stamp, Digest)>>> = LazyLock::new(Mutex::default);

/// Whether a file of this name holds weights, and not an optimizer's state or the like.
pub fn is_weight_file(name: &str) -> bool {
    WEIGHT_FILE.is_match(name)
}

/// The path, with a hash of its weights if this machine can read them.
pub fn identify_weights(path: &str) -> String {
    let inside = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    let hashed = |file: PathBuf| {
        let name = file.file_name()?.to_str().filter(|name| is_weight_file(name))?;
        Some((name.to_owned(), hash(&file).ok()?))
    };
    let files = BTreeMap::from_iter(inside.chain([path.into()]).filter_map(hashed));
    identity::of_weights(
        path,
        (!files.is_empty()).then(|| Hasher::new("weights").json(&files).finish()),
    )
}

fn hash(path: &Path) -> io::Result<Digest> {
    let facts = fs::metadata(path)?;
    let stamp = (facts.len(), facts.modified()?);
    if let Some((_, known)) = KNOWN.lock().get(path).filter(|(known, _)| *known == stamp) {
        return Ok(*known);
    }
    let (mut file, mut sampled) = (File::open(path)?, facts.len().to_le_bytes().to_vec());
    let step = facts.len().div_ceil(SAMPLES).max(SAMPLE_BYTES);
    for start in (0..SAMPLES).map(|number| number * step).take_while(|at| *at < facts.len()) {
        file.seek(SeekFrom::Start(start))?;
        (&file).take(SAMPLE_BYTES).read_to_end(&mut sampled)?;
    }
    let hash = Digest::of(&sampled);
    KNOWN.lock().insert(path.to_owned(), (stamp, hash));
    Ok(hash)
}

//! One person's answers: a JSONL file that `score` reads, whole on disk after every change.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
};

use evalsweep_core::{Digest, Labels, formats, text::decoded};
use evalsweep_results::AtomicFile;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Error, Result};

/// What a line is about. A file has one line for each.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subject {
    pub row: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<VerdictOn>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VerdictOn {
    pub dataset: String,
    pub model: String,
    pub context_mode: String,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub sweep: Labels,
    pub seed: u64,
    pub part: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Line {
    format: u32,
    #[serde(flatten)]
    subject: Subject,
    /// Empty for a skip.
    pub reply: String,
    pub sheet: Digest,
    annotator: String,
    saved_at: String,
    /// For readers of the file. What someone added there is kept too.
    #[serde(flatten)]
    notes: Map<String, Value>,
}

pub struct AnswerFile {
    pub path: PathBuf,
    dir: PathBuf,
    name: String,
    lines: BTreeMap<Subject, Line>,
    _lock: File,
}

impl AnswerFile {
    pub fn open(dir: &Path, name: &str) -> Result<Self> {
        let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
        if !(1..=64).contains(&name.chars().count()) || !name.chars().all(is_plain) {
            return Err(Error::Name);
        }
        let path = dir.join(format!("{name}.jsonl"));
        let lock = fs::create_dir_all(dir)
            .and_then(|()| File::create(dir.join(format!(".{name}.jsonl.lock"))));
        let lock = lock.map_err(unusable(&path))?;
        // Any other failure is a file system without locks.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::InUse(path));
        }
        Ok(Self {
            lines: read(&path)?,
            path,
            dir: dir.to_owned(),
            name: name.to_owned(),
            _lock: lock,
        })
    }

    pub fn get(&self, subject: &Subject) -> Option<&Line> {
        self.lines.get(subject)
    }

    /// If it fails, the file and the answers are as they were.
    pub fn put(
        &mut self,
        subject: Subject,
        sheet: Digest,
        reply: String,
        notes: Map<String, Value>,
    ) -> Result<()> {
        let (annotator, saved_at) = (self.name.clone(), format!("{:.0}", jiff::Timestamp::now()));
        let line =
            Line { format: formats::ANSWERS, subject, reply, sheet, annotator, saved_at, notes };
        let mut lines = self.lines.clone();
        lines.insert(line.subject.clone(), line);
        let mut file = AtomicFile::create(&self.dir, &format!("{}.jsonl", self.name))?;
        lines.values().try_for_each(|line| file.json_line(line))?;
        file.commit()?;
        self.lines = lines;
        Ok(())
    }
}

fn read(path: &Path) -> Result<BTreeMap<Subject, Line>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        file => file.map_err(unusable(path))?,
    };
    let mut lines = BTreeMap::new();
    for (text, line) in BufReader::new(decoded(file)).lines().zip(1..) {
        let text = text.map_err(unusable(path))?;
        if !text.trim().is_empty() {
            let broken = |problem| Error::Line { path: path.to_owned(), line, problem };
            let line = parse(&text).map_err(broken)?;
            if lines.insert(line.subject.clone(), line).is_some() {
                return Err(broken("an earlier line answers the same; remove one".into()));
            }
        }
    }
    Ok(lines)
}

fn parse(text: &str) -> Result<Line, String> {
    let foreign =
        |error| format!("not an answer that `annotate` saved ({error}); mend or remove it");
    let value: Value = serde_json::from_str(text).map_err(foreign)?;
    match value["format"].as_u64().filter(|format| *format > formats::ANSWERS.into()) {
        Some(format) => Err(format!("it has the newer format {format}; upgrade evalsweep")),
        None => serde_json::from_value(value).map_err(foreign),
    }
}

fn unusable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::File { path: path.to_owned(), cause }
}

//! The hash of what a program is: its commands, and the user's own code that they run.
//!
//! Installed packages and data files are left out. A program may write to the latter, and would
//! then be asked anew for ever.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use evalsweep_core::{Digest, Hasher, identity, pattern, text::extension};

use crate::CommandLine;

const CODE: [&str; 20] = [
    "py", "js", "mjs", "cjs", "ts", "sh", "bash", "rb", "pl", "r", "jl", "lua", "php", "jar", "go",
    "toml", "yaml", "yml", "ini", "cfg",
];
const MOST_FILES: usize = 2000;

pattern!(
    INTERPRETER,
    r"^(python|pypy|node|deno|bun|uv|bash|sh|env|ruby|perl|Rscript|julia|java)[\d.]*(\.exe)?$"
);
pattern!(PYTHON_IMPORT, r"(?m)^\s*(?:from\s+([\w.]+)\s+)?import\s+(\([^)]*|[^\n#;]*)");
pattern!(FILE_NAME, r"[\w./-]+\.\w+|\.\.?/[\w./-]+");

type Stamp = Option<(u64, SystemTime)>;

pub struct Code {
    pub identity: String,
    stamps: Vec<(PathBuf, Stamp)>,
}

fn stamp(path: &Path) -> Stamp {
    let facts = fs::metadata(path).ok()?;
    Some((facts.len(), facts.modified().ok()?))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn is_code(path: &Path) -> bool {
    CODE.contains(&&*extension(path)) && path.is_file()
}

impl Code {
    /// Files count by name and content, so a copy in another folder is the same program.
    pub fn of(commands: &[&CommandLine]) -> Self {
        let (mut shown, mut pending) = (BTreeSet::new(), Vec::new());
        for CommandLine { program, arguments } in commands {
            let name = file_name(program.as_ref());
            let is_interpreter = INTERPRETER.is_match(&name);
            pending
                .extend((!is_interpreter && Path::new(program).is_file()).then(|| program.into()));
            let mut words = vec![
                name.trim_end_matches(|c: char| is_interpreter && !c.is_alphabetic()).to_owned(),
            ];
            for (before, word) in [program].into_iter().chain(arguments).zip(arguments) {
                let (flag, value) = word.split_once('=').unwrap_or(("", word));
                let path = Path::new(value);
                words.push(if is_code(path) {
                    format!("{flag}{}", file_name(path))
                } else {
                    word.clone()
                });
                pending.extend(is_code(path).then(|| path.to_owned()));
                if before == "-m" {
                    pending.extend(python_module(Path::new("."), &format!("{word}.__main__")));
                }
            }
            shown.insert(words);
        }
        let roots = pending.iter().filter_map(|file| Some(file.parent()?.to_owned()));
        let roots = BTreeSet::from_iter(roots.chain([PathBuf::from(".")]));
        let mut files = BTreeMap::new();
        while let Some(file) = pending.pop().filter(|_| files.len() < MOST_FILES) {
            let known_as = file.canonicalize().unwrap_or(file.clone());
            files.entry(known_as).or_insert_with(|| {
                let (stamp, content) = (stamp(&file), fs::read(&file).unwrap_or_default());
                pending.extend(referred_to(
                    &file,
                    str::from_utf8(&content).unwrap_or_default(),
                    &roots,
                ));
                (stamp, Digest::of(&content))
            });
        }
        let contents =
            BTreeSet::from_iter(files.iter().map(|(path, (_, hash))| (file_name(path), *hash)));
        Self {
            identity: identity::of_code(Hasher::new("program").json(&(shown, contents)).finish()),
            stamps: files.into_iter().map(|(path, (stamp, _))| (path, stamp)).collect(),
        }
    }

    pub fn is_outdated(&self) -> bool {
        self.stamps.iter().any(|(path, known)| stamp(path) != *known)
    }
}

/// The code files that a source imports or names.
fn referred_to(file: &Path, source: &str, roots: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let folder = file.parent().unwrap_or(file);
    let folders = || roots.iter().map(PathBuf::as_path).chain([folder]);
    let mut found = Vec::new();
    for name in FILE_NAME.find_iter(source).map(|name| name.as_str()) {
        // JavaScript leaves the extension out, and a shell script starts from a variable.
        let names = ["", ".js", ".ts", "/index.js"]
            .map(|end| format!("{}{end}", name.trim_start_matches('/')));
        found.extend(
            folders()
                .flat_map(|folder| names.iter().map(|it| folder.join(it)))
                .filter(|it| is_code(it)),
        );
    }
    for import in PYTHON_IMPORT.captures_iter(source) {
        let package = import.get(1).map_or("", |it| it.as_str());
        let relative = package.trim_start_matches('.');
        let names = import[2]
            .trim_start_matches('(')
            .split(',')
            .filter_map(|it| it.split_whitespace().next());
        for module in names.map(|name| format!("{relative}.{name}")) {
            match package.len() - relative.len() {
                0 => found.extend(folders().flat_map(|folder| python_module(folder, &module))),
                dots => found.extend(python_module(&folder.join("../".repeat(dots - 1)), &module)),
            }
        }
    }
    found
}

/// The files that importing `a.b.c` from this folder would run.
fn python_module(folder: &Path, module: &str) -> Vec<PathBuf> {
    let (mut place, mut files) = (folder.to_owned(), Vec::new());
    for part in module.split('.').filter(|part| !part.is_empty()) {
        place.push(part);
        files.extend([place.with_extension("py"), place.join("__init__.py")]);
    }
    files.retain(|file| file.is_file());
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILES: [(&str, &str); 6] = [
        ("main.py", "import os, helper as h\nfrom pack import (\n    inner,\n)\nopen('log.txt')"),
        ("helper.py", "CONFIG = 'settings.yaml'"),
        ("settings.yaml", "k: 1"),
        ("pack/inner.py", "from .deep import thing"),
        ("pack/deep.py", "thing = 1"),
        ("log.txt", ""),
    ];

    fn copy() -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("pack")).unwrap();
        FILES.iter().for_each(|(name, text)| fs::write(dir.path().join(name), text).unwrap());
        dir
    }

    fn code(dir: &Path, python: &str, flag: &str) -> Code {
        let arguments = vec![dir.join("main.py").display().to_string(), flag.into()];
        Code::of(&[&CommandLine { program: python.into(), arguments }])
    }

    #[test]
    fn every_file_of_code_counts_and_no_data_does() {
        for (name, text) in FILES {
            let dir = copy();
            let before = code(dir.path(), "python3", "-k1");
            fs::write(dir.path().join(name), format!("{text}\n# edited")).unwrap();
            let has_changed = before.identity != code(dir.path(), "python3", "-k1").identity;
            assert_eq!([has_changed, before.is_outdated()], [name != "log.txt"; 2], "{name}");
        }
    }

    #[test]
    fn the_arguments_count_and_the_place_does_not() {
        let (here, there) = (copy(), copy());
        let first = code(here.path(), "python3", "-k1").identity;
        assert_eq!(first, code(there.path(), "/venv/bin/python", "-k1").identity);
        assert_ne!(first, code(here.path(), "python3", "-k2").identity);
    }
}

//! The adapters that make a harness's tasks datasets. They ship inside the binary, so the harness's
//! interpreter needs nothing of ours.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::CommandLine;

const SHARED: (&str, &str) =
    ("evalsweep_lines.py", include_str!("../../../python/adapters/evalsweep_lines.py"));
/// Each harness with the command that it installs, and its adapter.
const ADAPTERS: [(&str, &str, &str); 3] = [
    ("lm-eval", "lm_eval", include_str!("../../../python/adapters/run_lm_eval.py")),
    ("inspect", "inspect", include_str!("../../../python/adapters/run_inspect.py")),
    ("evalscope", "evalscope", include_str!("../../../python/adapters/run_evalscope.py")),
];

/// A harness's adapter, on disk for as long as this is kept.
pub struct Adapter {
    pub command: CommandLine,
    _folder: TempDir,
}

impl Adapter {
    pub fn unpack(harness: &str, python: &Path) -> io::Result<Self> {
        let (.., source) =
            ADAPTERS.iter().find(|it| it.0 == harness).ok_or(io::ErrorKind::InvalidInput)?;
        let folder = tempfile::Builder::new().prefix("evalsweep-").tempdir()?;
        let script = folder.path().join("adapter.py");
        fs::write(folder.path().join(SHARED.0), SHARED.1).and(fs::write(&script, source))?;
        let command = CommandLine {
            program: python.display().to_string(),
            arguments: vec![script.display().to_string()],
        };
        Ok(Self { command, _folder: folder })
    }

    /// The interpreter of a harness whose command is on the `PATH`.
    pub fn find_python(harness: &str) -> Option<PathBuf> {
        let (_, command, _) = ADAPTERS.iter().find(|it| it.0 == harness)?;
        let script = env::split_paths(&env::var_os("PATH")?)
            .map(|folder| folder.join(command))
            .find(|it| it.is_file())?;
        let beside = script.canonicalize().ok()?.with_file_name("python3");
        Some(if beside.exists() { beside } else { "python3".into() })
    }
}

//! This machine's GPUs, which several workers may see. A lock file gives each to one at a time.

use std::{
    fs::{File, OpenOptions, TryLockError},
    process::Command,
};

use evalsweep_providers::http::Env;

#[derive(Clone)]
pub(super) struct Gpu {
    /// As `CUDA_VISIBLE_DEVICES` names it.
    pub name: String,
    /// Unknown without `nvidia-smi`. A number cannot stand for it, since each container counts from 0.
    uuid: Option<String>,
}

/// Keeps other workers off a GPU until it is dropped, or this process ends.
pub(super) struct Claim {
    pub name: String,
    _lock: Option<File>,
}

/// Those that the serve file lists, or else all that this process is allowed.
pub(super) fn find(listed: Option<Vec<String>>, env: &Env) -> Result<Vec<Gpu>, String> {
    let installed = installed();
    let allowed = env.get("CUDA_VISIBLE_DEVICES").map(|list| {
        // CUDA stops reading at the first entry that names no device, such as -1.
        let names =
            list.split(',').map(str::trim).take_while(|it| !it.is_empty() && !it.starts_with('-'));
        Vec::from_iter(names.map(String::from))
    });
    let gpu = |name: String| {
        let known = installed.iter().find(|(number, uuid)| *number == name || *uuid == name);
        Gpu { uuid: known.map(|(_, uuid)| uuid.clone()), name }
    };
    let allowed = allowed.map(|names| Vec::from_iter(names.into_iter().map(gpu)));
    let Some(listed) = listed else {
        return Ok(allowed
            .unwrap_or_else(|| installed.iter().map(|(number, _)| gpu(number.clone())).collect()));
    };
    let listed = Vec::from_iter(listed.into_iter().map(gpu));
    let is_allowed = |gpu: &&Gpu| {
        let is_it = |it: &Gpu| it.name == gpu.name || (it.uuid.is_some() && it.uuid == gpu.uuid);
        allowed.as_ref().is_none_or(|allowed| allowed.iter().any(is_it))
    };
    match listed.iter().find(|gpu| !is_allowed(gpu)) {
        Some(Gpu { name, .. }) => Err(format!(
            "`gpus` lists {name}, which CUDA_VISIBLE_DEVICES does not give to this process; leave `gpus` out to use those that it does"
        )),
        None => Ok(listed),
    }
}

/// Numbers and UUIDs.
fn installed() -> Vec<(String, String)> {
    let output = Command::new("nvidia-smi")
        .args(["--query-gpu=index,uuid", "--format=csv,noheader"])
        .output();
    let text = output.ok().filter(|it| it.status.success()).map(|it| it.stdout).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let pairs = text.lines().filter_map(|line| line.split_once(','));
    pairs.map(|(number, uuid)| (number.trim().to_owned(), uuid.trim().to_owned())).collect()
}

impl Gpu {
    fn lock_file(&self) -> Option<File> {
        // Not TMPDIR, which Slurm makes different for each job.
        let path = format!("/tmp/evalsweep-{}.lock", self.uuid.as_ref()?.replace('/', "-"));
        // Another user's file can still be locked through reading.
        File::open(&path).or_else(|_| OpenOptions::new().append(true).create(true).open(&path)).ok()
    }

    /// By any worker, this one included.
    pub fn is_claimed(&self) -> bool {
        self.lock_file()
            .is_some_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn claim(&self) -> Option<Claim> {
        let lock = self.lock_file();
        let is_taken = lock
            .as_ref()
            .is_some_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)));
        (!is_taken).then(|| Claim { name: self.name.clone(), _lock: lock })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_claimed_by_one_at_a_time() {
        let gpu = Gpu { name: "0".into(), uuid: Some(format!("test-{}", std::process::id())) };
        let claim = gpu.claim();
        assert!(claim.is_some() && gpu.is_claimed() && gpu.claim().is_none());
        drop(claim);
        assert!(!gpu.is_claimed() && gpu.claim().is_some());
        std::fs::remove_file(format!("/tmp/evalsweep-{}.lock", gpu.uuid.unwrap())).unwrap();
    }

    #[test]
    fn only_gpus_of_the_allocation_are_used() {
        let names = |listed: Option<&str>, allowed: &str| {
            let env = Env::from([("CUDA_VISIBLE_DEVICES".into(), allowed.into())]);
            find(listed.map(|it| vec![it.into()]), &env)
                .map(|gpus| Vec::from_iter(gpus.into_iter().map(|it| it.name)))
        };
        assert_eq!(names(None, "6,7").unwrap(), ["6", "7"]);
        assert!(names(None, "-1").unwrap().is_empty());
        assert_eq!(names(Some("7"), "6,7").unwrap(), ["7"]);
        assert!(names(Some("0"), "6,7").unwrap_err().contains("does not give"));
    }
}

//! How other commands reach a local run: a file in its folder, for as long as it runs.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use evalsweep_proto::{Link, LinkOptions};
use serde::Deserialize;

use crate::{ClientError, Folder, Remote, Result, folder};

const FILE: &str = ".live.json";
/// Someone is waiting, and the run may be stopped or the port another program's.
const PATIENCE: Duration = Duration::from_secs(5);

/// Removes its file when it is dropped.
pub struct LiveAddress(PathBuf);

#[derive(Deserialize)]
struct Address {
    url: String,
    token: Option<String>,
}

impl LiveAddress {
    /// Only its owner can read the file, since the token lets one spend the run's keys.
    pub fn publish(folder: &Folder, link: &LinkOptions) -> Result<Self> {
        let path = folder.path().join(FILE);
        let content = serde_json::json!({"format": evalsweep_core::formats::FOLDER_STATE, "url": link.url, "token": link.token});
        let written = tempfile::NamedTempFile::new_in(folder.path()).and_then(|mut file| {
            file.write_all(content.to_string().as_bytes())?;
            Ok(file.persist(&path)?)
        });
        written.map_err(ClientError::file(&path))?;
        Ok(Self(path))
    }

    /// The run that is going on in this folder, if one answers.
    pub async fn find(dir: &Path) -> Result<Option<Remote>> {
        let Some(Address { url, token }) = folder::read(dir, FILE)? else { return Ok(None) };
        // A folder may come from anyone, and must not send this program anywhere else.
        let is_local = url.parse::<std::net::SocketAddr>().is_ok_and(|it| it.ip().is_loopback());
        let Some(run) = Folder::run_name_in(dir)?.filter(|_| is_local) else { return Ok(None) };
        let link = Link::new(&LinkOptions { url, token, ..LinkOptions::default() })
            .map_err(ClientError::bad_input)?;
        let remote = Remote::new(link, &run).with_patience(Duration::ZERO);
        let answer = tokio::time::timeout(PATIENCE, remote.status(Duration::ZERO)).await;
        Ok(answer.is_ok_and(|status| status.is_ok()).then_some(remote))
    }
}

impl Drop for LiveAddress {
    fn drop(&mut self) {
        // One that stays leads to no answer, like that of a run that was killed.
        let _ = fs::remove_file(&self.0);
    }
}

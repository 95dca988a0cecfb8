//! Follows a run: its status every second, and its results as often as that is cheap.

use std::{
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use evalsweep_client::{Counts, Folder, KnownResults, LiveAddress, Remote, preview, status};
use evalsweep_proto::v1::{RunStatus, StatusResponse};
use evalsweep_results::{SUMMARY_JSON, Summary};
use parking_lot::{Mutex, MutexGuard};
use tempfile::TempDir;
use tokio::{
    runtime::Handle,
    task::{JoinHandle, spawn_blocking},
};

use super::{Error, Result, snapshot::Snapshot};

const POLL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(5);
/// Downloads take at most a tenth of the time, so that watching does not slow the run.
const REST_FACTOR: u32 = 9;
const LEAST_REST: Duration = Duration::from_secs(2);
/// Nothing is downloaded for a page that has not asked in this long.
const ATTENTION: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum Subject {
    /// Also while a local run is going on in it.
    Folder(PathBuf),
    Fleet(Box<Remote>),
}

#[derive(Clone)]
pub struct Latest {
    pub snapshot: Arc<Snapshot>,
    /// Rises with each snapshot.
    pub version: u64,
    /// Unset while no coordinator has the run.
    pub live: Option<(Remote, StatusResponse)>,
    /// When that status came, in seconds from any start.
    pub live_at: f64,
    pub problem: Option<String>,
    pub asked_at: Instant,
}

#[derive(Clone)]
pub struct Shared(Arc<Mutex<Latest>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Latest> {
        self.0.lock()
    }

    fn publish(&self, snapshot: Snapshot) {
        let mut latest = self.lock();
        (latest.snapshot, latest.version) = (Arc::new(snapshot), latest.version + 1);
    }
}

pub struct Watcher {
    subject: Subject,
    pub shared: Shared,
    /// When the folder's summary was written, as of the snapshot.
    written_at: Option<SystemTime>,
    scratch: Arc<TempDir>,
    known: Arc<Mutex<KnownResults>>,
    /// Gives the time that it took.
    download: Option<JoinHandle<Result<Duration>>>,
    download_problem: Option<String>,
    next_download: Instant,
    /// The grid and the count of results that were last downloaded.
    downloaded: Option<(u64, Counts)>,
}

impl Watcher {
    /// Fails unless there is something to show, or soon will be.
    pub async fn start(subject: Subject) -> Result<Self> {
        let snapshot = Arc::new(Snapshot::of_summary(Summary::default())?);
        let latest = Latest {
            snapshot,
            version: 0,
            live: None,
            live_at: 0.0,
            problem: None,
            asked_at: Instant::now(),
        };
        let mut watcher = Self {
            subject,
            shared: Shared(Arc::new(Mutex::new(latest))),
            written_at: None,
            scratch: Arc::new(
                tempfile::Builder::new()
                    .prefix("evalsweep-view-")
                    .permissions(Permissions::from_mode(0o700))
                    .tempdir()
                    .map_err(Error::Scratch)?,
            ),
            known: Arc::new(KnownResults::new().map_err(Error::Scratch)?.into()),
            download: None,
            download_problem: None,
            next_download: Instant::now(),
            downloaded: None,
        };
        watcher.look().await?;
        Ok(watcher)
    }

    pub async fn follow(mut self) {
        loop {
            tokio::time::sleep(POLL).await;
            let problem = self.look().await.err().map(|error| error.to_string());
            self.shared.lock().problem = problem.or(self.download_problem.clone());
        }
    }

    async fn look(&mut self) -> Result<()> {
        if let Some(download) = self.download.take_if(|it| it.is_finished()) {
            let took = download.await?;
            self.download_problem =
                took.as_ref().err().map(|error| format!("the results are not the latest: {error}"));
            self.downloaded = self.downloaded.filter(|_| took.is_ok());
            self.next_download =
                Instant::now() + took.map_or(ATTENTION, |took| LEAST_REST.max(took * REST_FACTOR));
        }
        let remote = match self.subject.clone() {
            Subject::Fleet(remote) => remote.with_patience(PATIENCE),
            Subject::Folder(dir) => match LiveAddress::find(&dir).await? {
                Some(remote) => {
                    self.written_at =
                        self.written_at.or(written_at(&dir).filter(|_| self.downloaded.is_none()));
                    remote
                }
                None => return self.read_folder(dir).await,
            },
        };
        let answer = remote.status(Duration::ZERO).await?;
        let live_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let run = answer.runs.first().ok_or(Error::Gone)?;
        if self.shared.lock().snapshot.summary.cells.is_empty() {
            self.shared.publish(Snapshot::of_summary(status::to_summary(run))?);
        }
        self.download_if_due(&remote, run);
        let mut latest = self.shared.lock();
        (latest.live, latest.live_at) = (Some((remote, answer)), live_at);
        Ok(())
    }

    async fn read_folder(&mut self, dir: PathBuf) -> Result<()> {
        (self.shared.lock().live, self.downloaded, self.download_problem) = (None, None, None);
        let written_at = written_at(&dir);
        let is_starting = written_at.is_none() && Folder::run_name_in(&dir)?.is_some();
        // A download that is still under way would replace the final results.
        if is_starting
            || (written_at.is_some() && written_at == self.written_at)
            || self.download.is_some()
        {
            return Ok(());
        }
        self.shared.publish(
            spawn_blocking(move || Snapshot::of_folder(&dir, Summary::read(&dir)?)).await??,
        );
        self.written_at = written_at;
        Ok(())
    }

    fn download_if_due(&mut self, remote: &Remote, run: &RunStatus) {
        let standing = Some((run.grid_hash, Counts::of(&run.models)));
        let is_wanted = self.shared.lock().asked_at.elapsed() < ATTENTION;
        if !is_wanted
            || self.download.is_some()
            || self.downloaded == standing
            || Instant::now() < self.next_download
        {
            return;
        }
        let (remote, scratch, shared) =
            (remote.clone(), Arc::clone(&self.scratch), self.shared.clone());
        let known = Arc::clone(&self.known);
        self.downloaded = standing;
        self.download = Some(spawn_blocking(move || {
            let started = Instant::now();
            let summary = Handle::current().block_on(preview(
                &remote,
                &Folder::lock(scratch.path())?,
                &known,
            ))?;
            shared.publish(Snapshot::of_folder(scratch.path(), summary)?);
            Ok(started.elapsed())
        }));
    }
}

/// A download that is under way keeps its own handle, and may outlast the process's last moment.
impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(self.scratch.path());
    }
}

fn written_at(dir: &Path) -> Option<SystemTime> {
    dir.join(SUMMARY_JSON).metadata().ok()?.modified().ok()
}

//! Sends chunks to the coordinator while they are being cut.

use std::mem;

use evalsweep_core::{Digest, Item};
use evalsweep_proto::PAGE_BYTES;
use tokio::sync::mpsc;

use super::{Cut, Cutter, Discard, Sink};
use crate::{ClientError, Remote, Result, error::off_thread};

/// Cutting goes on by this many pages while the coordinator flushes one to disk.
const PAGES_AHEAD: usize = 2;

type Page = Vec<(Digest, Vec<u8>)>;

/// Gathers chunks into pages. It blocks while the coordinator is behind, which bounds memory.
pub struct Pages {
    page: Page,
    bytes: usize,
    sender: mpsc::Sender<Page>,
}

impl Pages {
    fn flush(&mut self) -> Result<()> {
        self.bytes = 0;
        self.sender.blocking_send(mem::take(&mut self.page)).map_err(|_| ClientError::Abandoned)
    }
}

impl Sink for Pages {
    fn put(&mut self, digest: Digest, chunk: Vec<u8>) -> Result<()> {
        if self.bytes > 0 && self.bytes + chunk.len() > PAGE_BYTES {
            self.flush()?;
        }
        self.bytes += chunk.len();
        self.page.push((digest, chunk));
        Ok(())
    }
}

/// Runs `cut` on a thread of its own, and uploads what it puts.
pub async fn upload<T: Send + 'static>(
    remote: &Remote,
    cut: impl FnOnce(&mut Pages) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, mut receiver) = mpsc::channel(PAGES_AHEAD);
    let cutting = off_thread(move || {
        let mut pages = Pages { page: Page::new(), bytes: 0, sender };
        let outcome = cut(&mut pages)?;
        pages.flush().map(|()| outcome)
    });
    while let Some(page) = receiver.recv().await {
        remote.put(page).await?;
    }
    cutting.await
}

/// Uploads items that come from no file. Their rows are their places in `items`.
pub async fn upload_items(remote: &Remote, items: Vec<Item>) -> Result<Cut> {
    upload(remote, |pages| cut_items(items, pages)).await
}

/// The name that [`upload_items`] would give their manifest.
pub fn manifest_of(items: Vec<Item>) -> Result<Digest> {
    Ok(cut_items(items, &mut Discard)?.digest)
}

fn cut_items(items: Vec<Item>, sink: &mut dyn Sink) -> Result<Cut> {
    let mut cutter = Cutter::new(Default::default(), false, sink);
    items.into_iter().try_for_each(|item| cutter.add(item))?;
    cutter.finish(true)
}

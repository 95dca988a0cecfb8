//! The datasets' text in an output folder, from which every prompt can be built again without them.
//! It is kept as chunks, so a history that many items share is there once.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use evalsweep_chunks::{ChunkReader, ChunkStore};
use evalsweep_core::{Digest, ItemRecord, RunSpec};
use evalsweep_proto::PAGE_BYTES;
use evalsweep_results::SPEC_JSON;

use crate::{ClientError, Folder, Remote, Result, chunks};

/// Copies what the folder lacks of a fleet's text. A local run's coordinator has it there already.
pub(super) async fn download(remote: &Remote, folder: &Folder, spec: &RunSpec) -> Result<()> {
    let dir = Folder::data_in(folder.path());
    let (store, run) =
        (ChunkStore::new(dir.clone()).map_err(ClientError::file(&dir))?, remote.run());
    let missing = |digests: Vec<Digest>| store.missing(run, digests).map_err(chunks::damaged);
    let copy = async |digests: Vec<Digest>, see: &mut (dyn FnMut(&[u8]) + Send)| {
        let (mut page, mut size) = (Vec::new(), 0);
        let keep = |chunk: &[u8]| {
            see(chunk);
            page.push(Bytes::copy_from_slice(chunk));
            size += chunk.len();
            if size >= 4 * PAGE_BYTES {
                size = 0;
                store.put(run, &std::mem::take(&mut page)).map_err(chunks::damaged)?;
            }
            Ok(())
        };
        chunks::each(remote, &digests, keep).await?;
        store.put(run, &page).map_err(chunks::damaged)
    };
    for dataset in &spec.datasets {
        if missing(vec![dataset.manifest])?.is_empty() {
            continue;
        }
        let records = BTreeSet::from_iter(
            chunks::manifest(remote, dataset).await?.entries.iter().map(|it| it.item),
        );
        let (mut blocks, mut seen) = (Vec::new(), BTreeSet::new());
        let mut note = |record: &[u8]| {
            blocks.extend(
                ItemRecord::decode(record)
                    .into_iter()
                    .flat_map(|it| it.blocks)
                    .filter(|it| seen.insert(*it)),
            );
        };
        copy(Vec::from_iter(records), &mut note).await?;
        copy(missing(blocks)?, &mut |_| ()).await?;
        // The manifest comes last, since it vouches for the rest.
        copy(vec![dataset.manifest], &mut |_| ()).await?;
    }
    Ok(())
}

/// The specs of the runs that a folder has rows of: its own, and those that merges have brought.
pub(crate) fn spec_files(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let merged =
        fs::read_dir(Folder::data_in(dir)).into_iter().flatten().flatten().map(|it| it.path());
    let merged =
        BTreeSet::from_iter(merged.filter(|path| path.to_string_lossy().ends_with(SPEC_JSON)));
    [dir.join(SPEC_JSON)].into_iter().filter(|own| own.exists()).chain(merged)
}

/// Gives a merged folder the text and the specs of its inputs. Text is linked where it can be.
pub fn gather_texts(inputs: &[PathBuf], folder: &Folder) -> Result<()> {
    let (own, dir) = (folder.path().canonicalize().ok(), Folder::data_in(folder.path()));
    for input in
        inputs.iter().filter_map(|it| it.canonicalize().ok()).filter(|it| Some(it) != own.as_ref())
    {
        for spec in spec_files(&input) {
            let json = fs::read(&spec).map_err(ClientError::file(&spec))?;
            evalsweep_results::AtomicFile::write(
                &dir,
                &format!("{}-{SPEC_JSON}", Digest::of(&json)),
                &json,
            )?;
        }
        for file in ChunkReader::files(&Folder::data_in(&input)).filter(|_| dir.is_dir()) {
            let name = Digest::of(file.as_os_str().as_encoded_bytes());
            let copy = dir.join(format!("{}{name}.sqlite", evalsweep_chunks::PREFIX));
            // An earlier merge may have left one.
            let _ = fs::remove_file(&copy);
            fs::hard_link(&file, &copy)
                .or_else(|_| fs::copy(&file, &copy).map(drop))
                .map_err(ClientError::file(&copy))?;
        }
    }
    Ok(())
}

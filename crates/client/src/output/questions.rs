//! `questions.jsonl`: what each item asks, for the report. Histories are not fetched.

use evalsweep_core::{Digest, Hasher, ItemRecord, RunSpec, text::shorten};
use evalsweep_results::{AtomicFile, QUESTIONS_JSONL, Question};
use evalsweep_tasks::Task;
use serde::{Deserialize, Serialize};

use crate::{ClientError, Folder, Remote, Result, chunks, folder};

const STAMP: &str = ".questions.json";
/// In bytes, of a question and of each option.
const LONGEST_TEXT: usize = 4000;

/// A hash of all that the file was made from, so that a resume need not make it again.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    key: Digest,
}

pub(super) async fn write(remote: &Remote, folder: &Folder, spec: &RunSpec) -> Result<()> {
    // The variants of a dataset differ in what stands around a question.
    let datasets = Vec::from_iter(
        spec.datasets.chunk_by(|a, b| a.name == b.name).map(|variants| &variants[0]),
    );
    let stamp = Stamp {
        key: Hasher::new("questions")
            .json(&(&datasets, &spec.grid.seeds, &spec.grid.dataset_seeds))
            .finish(),
    };
    let is_current =
        folder::read(folder.path(), STAMP).is_ok_and(|held| held.as_ref() == Some(&stamp));
    if is_current && folder.path().join(QUESTIONS_JSONL).exists() {
        return Ok(());
    }
    let mut file = AtomicFile::create(folder.path(), QUESTIONS_JSONL)?;
    for dataset in datasets {
        let task = Task::new(&dataset.task).map_err(ClientError::bad_input)?;
        let mut entries = chunks::manifest(remote, dataset).await?.entries;
        entries.sort_by_key(|entry| entry.row);
        let (records, mut entries) =
            (Vec::from_iter(entries.iter().map(|entry| entry.item)), entries.iter());
        let write = |chunk: &[u8]| {
            let item = ItemRecord::decode(chunk).map_err(chunks::damaged)?.into_item(Vec::new());
            let (Some(entry), mut lines) = (entries.next(), Vec::<Question>::new()) else {
                return Ok(());
            };
            for &seed in spec.grid.seeds_for(&dataset.name) {
                // Such an item's rows are errors, which say why.
                let Ok((question, options)) = task.asked(&item, seed) else { continue };
                let question = shorten(&question, LONGEST_TEXT).into_owned();
                let options =
                    Vec::from_iter(options.iter().map(|it| shorten(it, LONGEST_TEXT).into_owned()));
                match lines
                    .iter_mut()
                    .find(|line| line.question == question && line.options == options)
                {
                    Some(line) => line.seeds.push(seed),
                    None => lines.push(Question {
                        dataset: dataset.name.clone(),
                        row: entry.row,
                        item_hash: super::item_hash(entry.content),
                        seeds: vec![seed],
                        question,
                        options,
                    }),
                }
            }
            Ok(lines.iter().try_for_each(|line| file.json_line(line))?)
        };
        chunks::each(remote, &records, write).await?;
    }
    file.commit()?;
    folder.write(STAMP, &stamp)
}

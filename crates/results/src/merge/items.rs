//! Whether two inputs read the same dataset.
//!
//! The hash of a dataset covers the rows that a run read, so a pilot on its first rows has another
//! than the full run. Their rows' own hashes then decide.

use std::collections::HashMap;

use super::source::Source;
use crate::{DatasetInfo, Error, Result};

/// By source and dataset, the hash of each row's item.
#[derive(Debug, Default)]
pub(super) struct Items(HashMap<usize, HashMap<String, HashMap<u32, String>>>);

impl Items {
    pub fn note(&mut self, source: usize, dataset: &str, row: u32, hash: &str) {
        let datasets = self.0.entry(source).or_default();
        let rows = match datasets.get_mut(dataset) {
            Some(rows) => rows,
            None => datasets.entry(dataset.to_owned()).or_default(),
        };
        rows.entry(row).or_insert_with(|| hash.to_owned());
    }

    pub fn check(&self, sources: &[Source]) -> Result<()> {
        let all: Vec<(usize, &DatasetInfo)> = (sources.iter().enumerate())
            .flat_map(|(id, source)| source.summary.info.datasets.iter().map(move |d| (id, d)))
            .filter(|(_, dataset)| !dataset.hash.is_empty())
            .collect();
        for (at, (second, new)) in all.iter().enumerate() {
            let clash = all[..at].iter().find(|(first, old)| {
                old.name == new.name
                    && old.hash != new.hash
                    && !self.agree(*first, *second, &new.name)
            });
            if let Some((first, _)) = clash {
                return Err(Error::Conflict {
                    kind: "dataset",
                    name: new.name.clone(),
                    what: "content".to_owned(),
                    first: sources[*first].path.clone(),
                    second: sources[*second].path.clone(),
                });
            }
        }
        Ok(())
    }

    /// They have rows in common, and each of those is the same item in both.
    fn agree(&self, first: usize, second: usize, dataset: &str) -> bool {
        let rows = |source| self.0.get(&source)?.get(dataset);
        let Some((first, second)) = rows(first).zip(rows(second)) else { return false };
        let mut common =
            first.iter().filter_map(|(row, hash)| Some(second.get(row)? == hash)).peekable();
        common.peek().is_some() && common.all(|same| same)
    }
}

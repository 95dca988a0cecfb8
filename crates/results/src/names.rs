//! Small numbers in place of names that repeat from row to row.

use std::collections::BTreeSet;

use evalsweep_core::{CellName, Labels};
use foldhash::HashMap;

use crate::PlannedCell;

/// The names of the swept settings and labels that any of these has, in order.
pub fn axes<'a>(all: impl IntoIterator<Item = &'a Labels>) -> Vec<&'a str> {
    Vec::from_iter(BTreeSet::from_iter(all.into_iter().flat_map(Labels::keys).map(String::as_str)))
}

/// Numbers names in the order they are first seen.
#[derive(Debug, Default)]
pub struct Names {
    ids: HashMap<String, u32>,
    names: Vec<String>,
}

impl Names {
    pub fn id(&mut self, name: &str) -> u32 {
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        let id = self.names.len() as u32;
        self.ids.insert(name.to_owned(), id);
        self.names.push(name.to_owned());
        id
    }

    /// Whether the name is new.
    pub fn insert(&mut self, name: &str) -> bool {
        let known = self.len();
        self.id(name) as usize == known
    }

    pub fn find(&self, name: &str) -> Option<u32> {
        self.ids.get(name).copied()
    }

    pub fn name(&self, id: u32) -> &str {
        &self.names[id as usize]
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Every id with its name, in the names' order.
    pub fn sorted(&self) -> Vec<(u32, &str)> {
        let mut all: Vec<_> = (0..).zip(self.names.iter().map(String::as_str)).collect();
        all.sort_unstable_by_key(|&(_, name)| name);
        all
    }
}

/// Numbers cells in the order they are first seen.
#[derive(Debug, Default)]
pub struct CellIndex {
    ids: HashMap<([String; 3], Labels), usize>,
    cells: Vec<PlannedCell>,
    last: usize,
}

impl CellIndex {
    pub fn id(&mut self, name: CellName) -> usize {
        // Rows come cell by cell, so this seldom allocates or hashes.
        if self.cells.get(self.last).is_none_or(|last| last.name() != name) {
            self.last = *self.ids.entry(owned(name)).or_insert_with_key(|key| {
                let ([dataset, model, context_mode], sweep) = key.clone();
                self.cells.push(PlannedCell {
                    dataset,
                    model,
                    context_mode,
                    sweep,
                    ..PlannedCell::default()
                });
                self.cells.len() - 1
            });
        }
        self.last
    }

    pub fn find(&self, name: CellName) -> Option<usize> {
        self.ids.get(&owned(name)).copied()
    }

    /// By id, each with nothing but its name.
    pub fn cells(&self) -> &[PlannedCell] {
        &self.cells
    }
}

fn owned(name: CellName) -> ([String; 3], Labels) {
    ([name.dataset, name.model, name.context_mode].map(str::to_owned), name.sweep.clone())
}

//! Small numbers in place of repeated text.

use std::collections::HashMap;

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
    ids: HashMap<[String; 3], usize>,
    keys: Vec<[String; 3]>,
    last: usize,
}

impl CellIndex {
    pub fn id(&mut self, dataset: &str, model: &str, context_mode: &str) -> usize {
        let key = [dataset, model, context_mode];
        // Rows come cell by cell, so this seldom allocates or hashes.
        if self.keys.get(self.last).is_none_or(|last| *last != key) {
            self.last = *self.ids.entry(key.map(str::to_owned)).or_insert_with_key(|key| {
                self.keys.push(key.clone());
                self.keys.len() - 1
            });
        }
        self.last
    }

    pub fn find(&self, (dataset, model, context_mode): (&str, &str, &str)) -> Option<usize> {
        self.ids.get(&[dataset, model, context_mode].map(str::to_owned)).copied()
    }

    /// Dataset, model and context mode, by id.
    pub fn keys(&self) -> &[[String; 3]] {
        &self.keys
    }
}

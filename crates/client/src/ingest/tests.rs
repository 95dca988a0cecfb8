use std::{collections::BTreeSet, sync::Arc};

use evalsweep_core::{Block, Digest, ItemRecord, ManifestEntry};

use super::*;

impl Sink for Vec<(Digest, Vec<u8>)> {
    fn put(&mut self, digest: Digest, chunk: Vec<u8>) -> Result<()> {
        self.push((digest, chunk));
        Ok(())
    }
}

fn block(name: &str, bytes: usize) -> Arc<Block> {
    Arc::new(Block { text: format!("{name:bytes$}").into(), ..Block::default() })
}

/// A cut of one user's sessions, under a heading that all share, ending in a session of its own.
fn cut_of(user: usize, sessions: usize) -> Item {
    let mut history = vec![block("heading", 30)];
    history.extend((0..sessions).map(|session| block(&format!("{user}.{session}"), 2000)));
    history.push(block(&format!("last of {user}.{sessions}"), 100));
    Item { id: format!("{user}.{sessions}"), history, ..Item::default() }
}

fn users() -> Vec<Item> {
    (1..=6).flat_map(|sessions| (0..5).map(move |user| cut_of(user, sessions))).collect()
}

fn cut(items: Vec<Item>, sample: Option<u32>, by_prefix: bool) -> (Cut, Vec<(Digest, Vec<u8>)>) {
    let mut chunks = Vec::new();
    let mut cutter =
        Cutter::new(evalsweep_core::Selection { sample, ..Default::default() }, true, &mut chunks);
    items.into_iter().for_each(|item| cutter.add(item).unwrap());
    (cutter.finish(by_prefix).unwrap(), chunks)
}

#[test]
fn cuts_of_one_history_stand_together_shortest_first() {
    let entries = cut(users(), None, true).0.manifest.entries;
    let groups: Vec<_> = entries.chunk_by(|_, next| next.shared_blocks > 0).collect();
    assert_eq!(groups.len(), 5);
    for group in groups {
        assert!(group.iter().all(|entry| entry.row % 5 == group[0].row % 5));
        let shared: Vec<u32> = group.iter().map(|entry| entry.shared_blocks).collect();
        assert_eq!(shared, [0, 2, 3, 4, 5, 6]);
        assert_eq!(group[1].shared_bytes, 2030);
    }
}

#[test]
fn the_order_does_not_depend_on_the_files() {
    for by_prefix in [true, false] {
        let walk = |items| {
            let entries = cut(items, None, by_prefix).0.manifest.entries.into_iter();
            entries.map(|entry| ManifestEntry { row: 0, ..entry }).collect::<Vec<_>>()
        };
        assert_eq!(walk(users()), walk(users().into_iter().rev().collect()));
    }
}

#[test]
fn every_chunk_is_sent_once_and_the_manifest_last() {
    let (cut, chunks) = cut([users(), users()].concat(), None, true);
    let names: BTreeSet<Digest> = chunks.iter().map(|(digest, _)| *digest).collect();
    assert_eq!((chunks.len(), names.len()), (1 + 30 + 30 + 30 + 1, chunks.len()));
    assert_eq!(chunks.last().unwrap().0, cut.digest);
    assert!(cut.manifest.entries.iter().all(|entry| entry.copy == entry.row / 30));
}

#[test]
fn a_larger_sample_only_adds_items_and_all_their_chunks_are_sent() {
    let mut smaller = BTreeSet::new();
    for size in [1, 7, 20, 59, 99] {
        let (cut, chunks) = cut([users(), users()].concat(), Some(size), true);
        let chunks: std::collections::HashMap<_, _> = chunks.into_iter().collect();
        for entry in &cut.manifest.entries {
            let record = ItemRecord::decode(&chunks[&entry.item]).unwrap();
            assert!(record.blocks.iter().all(|block| chunks.contains_key(block)));
            assert_eq!(entry.copy, entry.row / 30);
        }
        let rows: BTreeSet<u32> = cut.manifest.entries.iter().map(|entry| entry.row).collect();
        assert!(rows.len() == size.min(60) as usize && rows.is_superset(&smaller));
        smaller = rows;
    }
}

#[test]
fn items_share_a_history_if_one_is_the_start_of_the_other() {
    let line = |name: &str| format!("{name:-<80}\n");
    let item = |blocks: &[&str]| {
        let block = |lines: &&str| Block {
            text: lines.split(' ').map(line).collect::<String>().into(),
            ..Block::default()
        };
        Item { history: blocks.iter().map(|it| block(it).into()).collect(), ..Item::default() }
    };
    let clusters = |items: &[&[&str]]| {
        let manifest = cut(items.iter().map(|it| item(it)).collect(), None, true).0.manifest;
        let mut by_row = Vec::from_iter(
            (0..items.len()).map(|at| (manifest.entries[at].row, manifest.history(at))),
        );
        by_row.sort_unstable();
        Vec::from_iter(
            by_row.iter().map(|(_, own)| own.and(by_row.iter().position(|it| it.1 == *own))),
        )
    };
    let cuts = clusters(&[
        &["title", "a"],
        &["title", "a b", "c"],
        &["title", "x"],
        &["title", "x"],
        &["title", "y"],
    ]);
    assert_eq!(cuts, [Some(0), Some(0), Some(2), Some(2), None]);
    assert_eq!(
        clusters(&[&["hay hay", "one hay"], &["hay hay", "hay two"], &["hay three"]]),
        [None; 3]
    );
    assert_eq!(clusters(&[&["book"], &["book"], &["book"]]), [None; 3]);
}

//! The leaderboard: places, ranks, and groups of cells that cannot be told apart.
//!
//! All that orders cells is decided here, and only ever by comparing them on the same items.

use std::{cmp::Reverse, collections::HashMap};

use super::item_scores::{ItemScore, ItemScores};
use crate::{
    CellPair, CellSummary,
    stats::{ALPHA, PairedDifference, TIE, adjusted_p_values},
};

/// Bounds on the pairs that a dataset's report holds, and on the items compared for them.
const MOST_PAIRS: usize = 5000;
const MOST_PAIRED_ITEMS: usize = 25_000_000;

/// Where one of several contenders stands. See [`CellSummary::place`] and the fields after it.
#[derive(Clone, Copy, Default)]
pub(super) struct Standing {
    pub place: u32,
    pub rank: Option<u32>,
    pub group: Option<u32>,
    /// How far it is behind the first, and the p-value of that among all such tests.
    pub behind: Option<(PairedDifference, f64)>,
}

struct Entry<'a> {
    /// Its place among the contenders.
    index: usize,
    /// For each dataset, its scores and a number that is equal for those who ran the same items.
    parts: Vec<(&'a ItemScores, usize)>,
    is_ranked: bool,
}

/// How far one cell is ahead of another, on the items that both ran.
struct Lead {
    /// With every failed unit as 0.
    now: f64,
    /// Whether the failed units could reverse it, or make it a tie.
    is_in_doubt: bool,
}

impl Entry<'_> {
    fn lead(&self, other: &Self) -> Option<Lead> {
        let mut sums = [0.0; 4];
        for ((own, own_set), (theirs, their_set)) in self.parts.iter().zip(&other.parts) {
            let bounds = if own_set == their_set {
                [own.bounds, theirs.bounds]
            } else {
                own.shared_bounds(theirs)?
            };
            sums.iter_mut().zip(bounds.as_flattened()).for_each(|(sum, bound)| *sum += bound);
        }
        let [low, high, other_low, other_high] = sums.map(|sum| sum / self.parts.len() as f64);
        let (least, most) = (low - other_high, high - other_low);
        Some(Lead {
            now: low - other_low,
            is_in_doubt: least < most && least <= TIE && most >= -TIE,
        })
    }

    fn failed_share(&self) -> f64 {
        self.parts.iter().map(|(items, _)| items.bounds[1] - items.bounds[0]).sum()
    }

    fn difference(&self, other: &Self) -> Option<PairedDifference> {
        let parts = self
            .parts
            .iter()
            .zip(&other.parts)
            .map(|(own, theirs)| own.0.difference(theirs.0, ItemScore::counted));
        match &parts.collect::<Option<Vec<_>>>()?[..] {
            [only] => Some(*only),
            several => PairedDifference::average(several),
        }
    }
}

/// Each contender has its scores on the same datasets, which count alike.
pub(super) fn standings(contenders: &[Vec<&ItemScores>]) -> Vec<Standing> {
    let (mut item_sets, mut entries) = (HashMap::new(), Vec::new());
    for (index, scores) in contenders.iter().enumerate() {
        let parts = scores.iter().enumerate().map(|(dataset, items)| {
            (*items, *item_sets.entry((dataset, items.keys())).or_insert(index))
        });
        entries.push(Entry { index, parts: parts.collect(), is_ranked: true });
    }
    let (mut entries, mut standings) =
        (in_order(entries), vec![Standing::default(); contenders.len()]);
    withhold_ranks(&mut entries);
    (1..).zip(&entries).for_each(|(place, entry)| standings[entry.index].place = place);
    let ranked = Vec::from_iter(entries.iter().filter(|entry| entry.is_ranked));
    let mut rank = 1;
    for (at, entry) in ranked.iter().enumerate() {
        if at > 0 && entry.lead(ranked[at - 1]).is_none_or(|lead| lead.now.abs() > TIE) {
            rank = at as u32 + 1;
        }
        standings[entry.index].rank = Some(rank);
    }
    group(&ranked, &mut standings);
    standings
}

/// Places the cells that ran most first. Each later one goes below as many as it fails to beat on
/// its own items, which a rule for stopping early has made sure that they all ran.
fn in_order(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.sort_by_key(|entry| {
        Reverse(entry.parts.iter().map(|(items, _)| items.keys().len()).sum::<usize>())
    });
    let (mut placed, mut apart) = (Vec::new(), Vec::new());
    for entry in entries {
        let is_above = |other| Some(usize::from(entry.lead(other)?.now <= TIE));
        match placed.iter().map(is_above).sum() {
            Some(above) => placed.insert(above, entry),
            None => apart.push(Entry { is_ranked: false, ..entry }),
        }
    }
    placed.extend(apart);
    placed
}

/// Takes the rank from each cell whose failed units could change it. The worst go first, so that
/// one cell that mostly failed does not put all others in doubt.
fn withhold_ranks(entries: &mut [Entry]) {
    let mut failing =
        Vec::from_iter((0..entries.len()).filter(|at| entries[*at].failed_share() > 0.0));
    failing.sort_by(|a, b| entries[*b].failed_share().total_cmp(&entries[*a].failed_share()));
    for at in failing {
        let mut rivals = entries.iter().filter(|it| it.is_ranked && it.index != entries[at].index);
        let is_in_doubt =
            rivals.any(|rival| entries[at].lead(rival).is_some_and(|it| it.is_in_doubt));
        entries[at].is_ranked &= !is_in_doubt;
    }
    // The last one left has beaten nobody.
    if entries.len() > 1 && entries.iter().filter(|entry| entry.is_ranked).count() == 1 {
        entries.iter_mut().for_each(|entry| entry.is_ranked = false);
    }
}

/// The best cell not yet grouped takes in those after it, up to the first that differs from it.
fn group(mut ungrouped: &[&Entry], standings: &mut [Standing]) {
    let mut group = 0;
    while let Some((leader, others)) = ungrouped.split_first() {
        let test = |other: &&Entry| Some((other.index, leader.difference(other)?));
        let (tested, tests): (Vec<_>, Vec<_>) = others.iter().filter_map(test).unzip();
        let adjusted = adjusted_p_values(&tests);
        let apart =
            (0..tests.len()).find(|at| adjusted[*at] < ALPHA && tests[*at].difference.mean > TIE);
        let size = ungrouped.partition_point(|it| {
            apart.is_none_or(|at| standings[it.index].rank < standings[tested[at]].rank)
        });
        let members;
        (members, ungrouped) = ungrouped.split_at(size.max(1));
        group += 1;
        members.iter().for_each(|member| standings[member.index].group = Some(group));
        for (at, index) in tested.into_iter().enumerate().filter(|_| group == 1) {
            standings[index].behind = Some((tests[at], adjusted[at]));
        }
    }
}

/// Among one dataset's cells, each with its place in `cells`. Those that differ in least come first,
/// since they are the ones that people compare.
pub(super) fn pairs(scored: &[(usize, &ItemScores)], cells: &[CellSummary]) -> Vec<CellPair> {
    let items = scored.iter().map(|(_, items)| items.keys().len()).max().unwrap_or(0);
    let all = || {
        scored
            .iter()
            .enumerate()
            .flat_map(|(at, first)| scored[at + 1..].iter().map(move |second| [*first, *second]))
    };
    let differing_in = |count| {
        all().filter(move |[(a, _), (b, _)]| cells[*a].differences(&cells[*b]).min(3) == count)
    };
    let pair = |[(a, first), (b, second)]: [(usize, &ItemScores); 2]| {
        Some(CellPair { cells: [a, b], paired: first.difference(second, ItemScore::readable)? })
    };
    (1..=3)
        .flat_map(differing_in)
        .take(MOST_PAIRS.min(MOST_PAIRED_ITEMS / items.max(1)))
        .filter_map(pair)
        .collect()
}

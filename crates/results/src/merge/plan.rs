//! How many units a merged cell was meant to have.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use super::{index::Index, source::Source};
use crate::{CellName, PlannedCell, StopRuling};

/// Under each seed a cell plans as many items as the largest plan for that seed: runs of the same
/// seeds overlap, and runs of other seeds add up.
pub(super) fn merge(sources: &[Source], index: &Index) -> Vec<PlannedCell> {
    let mut plans = HashMap::<CellName, Vec<(usize, &PlannedCell)>>::new();
    for (id, source) in sources.iter().enumerate() {
        for plan in &source.summary.info.planned {
            plans.entry(plan.name()).or_default().push((id, plan));
        }
    }
    let runs_of = |dataset: &str| {
        sources.iter().filter(|it| it.summary.info.dataset(dataset).is_some()).count()
    };
    let merged = |(cell, named): (u32, &PlannedCell)| {
        let plans = plans.get(&named.name()).map_or(&[][..], Vec::as_slice);
        let mut items_by_seed = BTreeMap::<u64, u64>::new();
        for &(source, plan) in plans {
            let seeds = seeds(&sources[source], source, cell, index);
            for &seed in &seeds {
                let items = items_by_seed.entry(seed).or_default();
                *items = (*items).max(plan.planned / seeds.len() as u64);
            }
        }
        let all_seeds = items_by_seed.into_values().fold(0, u64::saturating_add);
        // It is about one run's rows.
        let ruling = plans.first().and_then(|(_, first)| {
            first.ruling.filter(|_| {
                plans.iter().all(|(_, plan)| plan == first) && all_seeds <= first.planned
            })
        });
        PlannedCell {
            planned: plans.iter().map(|(_, plan)| plan.planned).fold(all_seeds, u64::max),
            decided_by: plans.iter().rev().flat_map(|(_, plan)| plan.decided_by.clone()).collect(),
            // A race's winner has not met the cells of other runs.
            ruling: ruling.map(|it| StopRuling {
                best: it.best.filter(|_| runs_of(&named.dataset) == 1),
                ..it
            }),
            ..named.clone()
        }
    };
    (0..).zip(index.cells.cells()).map(merged).collect()
}

/// The planned seeds, which include those not started; failing that, the seeds of the cell's rows.
fn seeds(source: &Source, id: usize, cell: u32, index: &Index) -> Vec<u64> {
    let (grid, dataset) = (&source.summary.info.grid, &index.cells.cells()[cell as usize].dataset);
    Vec::deserialize(grid["dataset_seeds"].get(dataset).unwrap_or(&grid["seeds"])).unwrap_or_else(
        |_| {
            let seen = index.seeds.range((id, cell, 0)..=(id, cell, u64::MAX));
            seen.map(|&(_, _, seed)| seed).collect()
        },
    )
}

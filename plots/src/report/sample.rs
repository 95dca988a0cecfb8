//! Picks the items whose replies the page shows, in one pass and in bounded memory.
//!
//! Each item draws a ticket from its row number alone. When a dataset outgrows its room, the item
//! with the highest ticket goes with all its units, and no ticket that high gets in again. So what
//! remains is a random sample, complete for every model, whatever the order of the rows. The hardest
//! few items have the lowest tickets, since those are the ones that people open.

use std::borrow::Cow;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use evalsweep_core::text::shorten;
use evalsweep_results::{CellIndex, Question, Questions, Row, Status, Step, Summary};
use serde::Serialize;

use super::embed::{self, Json};
use crate::PlotError;

/// A text may take a unit's even share of the room, within these numbers of bytes.
const TEXT_LIMITS: (usize, usize) = (2_000, 20_000);

/// The steps of a trace share a text's limit, but each of their fields gets at least this.
const SHORTEST_STEP_FIELD: usize = 300;

/// The bytes that an item takes besides its head and its units.
const ITEM_FRAME: usize = 48;
const HARDEST_KEPT: usize = 10;

pub struct Sample {
    cells: CellIndex,
    /// By cell, its dataset's place in `datasets`.
    pools: Vec<usize>,
    datasets: Vec<Pool>,
    text_limit: usize,
    questions: Questions,
    units: u64,
}

/// The items kept of one dataset, by ticket.
struct Pool {
    items: BTreeMap<u64, Item>,
    room: usize,
    used: usize,
    lowest_refused: Option<u64>,
    hardest_rows: Vec<u32>,
}

#[derive(Serialize)]
struct Item {
    head: Json,
    questions: Vec<Json>,
    units: Vec<Json>,
    /// Those whose question has been looked for.
    #[serde(skip)]
    seeds: Vec<u64>,
    #[serde(skip)]
    shortened: u64,
}

/// What all units of an item have in common.
#[derive(Serialize)]
struct Head<'a> {
    dataset: &'a str,
    row: u32,
    id: &'a str,
    cluster: &'a str,
    tags: &'a BTreeMap<String, String>,
}

#[derive(Serialize)]
struct ShownUnit<'a> {
    cell: usize,
    seed: u64,
    status: Status,
    score: Option<f64>,
    #[serde(skip_serializing_if = "str::is_empty")]
    detail: Cow<'a, str>,
    expected: Cow<'a, str>,
    predicted: Cow<'a, str>,
    reply: Cow<'a, str>,
    /// Input and output.
    tokens: (u64, u64),
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    metrics: &'a BTreeMap<String, f64>,
    /// Action, input and observation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    trace: Vec<[Cow<'a, str>; 3]>,
}

impl Sample {
    /// A sample that takes at most `room` bytes, shared evenly by the datasets.
    pub fn new(summary: &Summary, questions: Questions, room: usize) -> Self {
        let mut datasets = HashMap::new();
        let (mut cells, mut pools) = (CellIndex::default(), Vec::new());
        for cell in &summary.cells {
            let next = datasets.len();
            cells.id(cell.name());
            pools.push(*datasets.entry(&cell.dataset).or_insert(next));
        }
        let units: u64 =
            summary.cells.iter().map(|c| c.scored + c.too_long + c.errors + c.half_done).sum();
        let hardest = |at: usize| {
            summary.hardest.get(&summary.cells[pools.iter().position(|it| *it == at)?].dataset)
        };
        let pool = |at| Pool {
            hardest_rows: hardest(at)
                .into_iter()
                .flatten()
                .take(HARDEST_KEPT)
                .map(|it| it.row)
                .collect(),
            items: BTreeMap::new(),
            room: room / datasets.len(),
            used: 0,
            lowest_refused: None,
        };
        let datasets = (0..datasets.len()).map(pool).collect();
        Self {
            cells,
            pools,
            datasets,
            text_limit: (room / units.max(1) as usize).clamp(TEXT_LIMITS.0, TEXT_LIMITS.1),
            questions,
            units,
        }
    }

    /// Whether any dataset could still keep its item of this number.
    pub fn may_take(&self, row: u32) -> bool {
        let has_room = |pool: &Pool| pool.lowest_refused.is_none_or(|it| pool.ticket(row) < it);
        self.datasets.iter().any(has_room)
    }

    pub fn offer(&mut self, row: &Row) -> Result<(), PlotError> {
        let cell = self.cells.id(row.cell());
        let Some(&dataset) = self.pools.get(cell) else { return Ok(()) };
        let (ticket, pool) = (self.datasets[dataset].ticket(row.row), &mut self.datasets[dataset]);
        if pool.lowest_refused.is_some_and(|refused| ticket >= refused) {
            return Ok(());
        }
        pool.add(ticket, row, &ShownUnit::new(row, cell, self.text_limit), &mut self.questions)?;
        pool.shed();
        Ok(())
    }

    fn items(&self) -> impl Iterator<Item = &Item> {
        self.datasets.iter().flat_map(|pool| pool.items.values())
    }

    pub fn units_left_out(&self) -> u64 {
        self.units.saturating_sub(self.items().map(|item| item.units.len() as u64).sum())
    }

    pub fn units_shortened(&self) -> u64 {
        self.items().map(|item| item.shortened).sum()
    }

    pub fn into_items(self) -> serde_json::Result<Vec<Json>> {
        let items = self.datasets.into_iter().flat_map(|pool| pool.items.into_values());
        items.map(|item| embed::json(&item)).collect()
    }
}

impl Pool {
    fn ticket(&self, row: u32) -> u64 {
        self.hardest_rows
            .iter()
            .position(|it| *it == row)
            .map_or_else(|| ticket(row), |place| place as u64)
    }

    fn add(
        &mut self,
        ticket: u64,
        row: &Row,
        unit: &ShownUnit,
        questions: &mut Questions,
    ) -> Result<(), PlotError> {
        let item = match self.items.entry(ticket) {
            Entry::Occupied(item) => item.into_mut(),
            Entry::Vacant(place) => {
                let head = embed::json(&Head::of(row))?;
                self.used += ITEM_FRAME + embed::size(&head);
                place.insert(Item {
                    head,
                    questions: Vec::new(),
                    units: Vec::new(),
                    seeds: Vec::new(),
                    shortened: 0,
                })
            }
        };
        if !item.seeds.contains(&row.seed) {
            item.seeds.push(row.seed);
            if let Some(question) = questions.of(row)? {
                let json = embed::json(&question)?;
                self.used += embed::size(&json);
                item.seeds.extend(question.seeds);
                item.questions.push(json);
            }
        }
        let json = embed::json(unit)?;
        self.used += embed::size(&json);
        item.units.push(json);
        item.shortened += u64::from(unit.is_shortened());
        Ok(())
    }

    fn shed(&mut self) {
        while self.used > self.room
            && let Some((ticket, item)) = self.items.pop_last()
        {
            let parts = item.units.iter().chain(&item.questions).chain([&item.head]);
            self.used -= ITEM_FRAME + parts.map(embed::size).sum::<usize>();
            self.lowest_refused = Some(ticket);
        }
    }
}

/// An item as the page reads it, with nothing shortened. Each row comes with its cell's place.
pub fn item_json(rows: &[(usize, Row)], question: Option<Question>) -> serde_json::Value {
    serde_json::json!({
        "head": rows.first().map(|(_, row)| Head::of(row)),
        "questions": Vec::from_iter(question),
        "units": Vec::from_iter(rows.iter().map(|(cell, row)| ShownUnit::new(row, *cell, usize::MAX))),
    })
}

impl<'a> Head<'a> {
    fn of(row: &'a Row) -> Self {
        let Row { dataset, item_id: id, cluster, tags, .. } = row;
        Self { dataset, row: row.row, id, cluster, tags }
    }
}

impl<'a> ShownUnit<'a> {
    fn new(row: &'a Row, cell: usize, limit: usize) -> Self {
        let field_limit = (limit / row.trace.len().max(1)).max(SHORTEST_STEP_FIELD);
        let step = |Step { action, input, observation }: &'a Step| {
            [action, input, observation].map(|text| shorten(text, field_limit))
        };
        Self {
            cell,
            seed: row.seed,
            status: row.status,
            score: row.reply_score(),
            detail: shorten(&row.detail, limit),
            expected: shorten(&row.expected, limit),
            predicted: shorten(&row.predicted, limit),
            reply: shorten(&row.reply, limit),
            tokens: (row.input_tokens, row.output_tokens),
            metrics: &row.metrics,
            trace: row.trace.iter().map(step).collect(),
        }
    }

    fn is_shortened(&self) -> bool {
        let texts = [&self.detail, &self.expected, &self.predicted, &self.reply];
        texts
            .into_iter()
            .chain(self.trace.iter().flatten())
            .any(|text| matches!(text, Cow::Owned(_)))
    }
}

/// SplitMix64's finaliser: it scatters row numbers, and never gives two the same ticket.
fn ticket(row: u32) -> u64 {
    let mut bits = u64::from(row).wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

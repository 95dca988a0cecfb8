//! A run as a client submits it and a coordinator stores it, in JSON.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use index_vec::IndexVec;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Cell, CellId, Dataset, Grid, ModeFit, Position, Role, SCORING_VERSION, formats, migrations,
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunSpec {
    /// The scoring version that its results are kept under.
    pub scoring: u32,
    pub grid: Grid,
    pub datasets: Vec<Arc<Dataset>>,
    /// In the order of the output.
    pub cells: IndexVec<CellId, Cell>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    scoring: u32,
    grid: Grid,
    datasets: Vec<Arc<Dataset>>,
    cells: Vec<StoredCell>,
}

#[derive(Serialize, Deserialize)]
struct StoredCell {
    #[serde(flatten)]
    position: Position,
    #[serde(flatten)]
    fit: ModeFit,
}

#[derive(Debug, thiserror::Error)]
pub enum SpecError {
    #[error("the run's grid cannot be read: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the run's grid has a cell outside its lists")]
    Outside,
    #[error("the run's grid was written by a newer evalsweep; upgrade this one")]
    Newer,
}

impl RunSpec {
    /// Resolves the cells. Each dataset comes with what each of the grid's modes makes of it.
    pub fn new(grid: Grid, datasets: Vec<(Dataset, Vec<ModeFit>)>) -> Result<Self, SpecError> {
        let mut cells = Vec::new();
        for (dataset, (own, fits)) in datasets.iter().enumerate() {
            // A baseline sees no prompt, so one of a dataset's variants is enough for it.
            let is_variant = datasets[..dataset].last().is_some_and(|(it, _)| it.name == own.name);
            let takes_part = |at: &usize| {
                let model = &grid.models[*at];
                model.runs_on(&own.name) && !(is_variant && model.is_built_in())
            };
            for model in (0..grid.models.len()).filter(takes_part) {
                let cell =
                    |(mode, fit)| StoredCell { position: Position { dataset, model, mode }, fit };
                cells.extend(
                    fits.iter().cloned().enumerate().filter(|(_, fit)| !fit.is_absent).map(cell),
                );
            }
        }
        let datasets = datasets.into_iter().map(|(dataset, _)| dataset.into()).collect();
        Self::link(Stored {
            format: formats::SPEC,
            scoring: SCORING_VERSION,
            grid,
            datasets,
            cells,
        })
    }

    fn link(Stored { scoring, grid, datasets, cells, .. }: Stored) -> Result<Self, SpecError> {
        // A grid may have many thousands of cells, so they share all that they can.
        let models = Vec::from_iter(grid.models.iter().cloned().map(Arc::new));
        let seeds =
            Vec::from_iter(datasets.iter().map(|it| Arc::<[u64]>::from(grid.seeds_for(&it.name))));
        let mut helper_sets = HashMap::<Vec<Role>, Arc<_>>::new();
        let helper = |role: &Role| Some((role.clone(), grid.helpers.get(role)?.clone()));
        let cell = |StoredCell { position, fit }| {
            let (dataset, model) = (datasets.get(position.dataset)?, models.get(position.model)?);
            let mode = grid.context_modes.get(position.mode)?;
            let helpers = helper_sets
                .entry(fit.helpers)
                .or_insert_with_key(|roles| Arc::new(roles.iter().filter_map(helper).collect()));
            let of_dataset = dataset.sweep.iter().filter(|_| !model.is_built_in());
            let sweep = of_dataset.chain(&model.sweep).chain(&model.labels);
            Some(Cell {
                dataset: Arc::clone(dataset),
                model: Arc::clone(model),
                sweep: sweep.map(|(axis, label)| (axis.clone(), label.clone())).collect(),
                mode: mode.clone(),
                mode_name: mode.to_string(),
                seeds: Arc::clone(&seeds[position.dataset]),
                helpers: Arc::clone(helpers),
                history: fit.history,
                position,
            })
        };
        let cells = cells.into_iter().map(cell).collect::<Option<_>>().ok_or(SpecError::Outside)?;
        Ok(Self { scoring, grid, datasets, cells })
    }

    /// Reads any released format.
    pub fn from_json(json: &[u8]) -> Result<Self, SpecError> {
        let value: Value = serde_json::from_slice(json)?;
        let number = |name: &str| value[name].as_u64().unwrap_or(1);
        match number("format") {
            format
                if format > formats::SPEC.into() || number("scoring") > SCORING_VERSION.into() =>
            {
                Err(SpecError::Newer)
            }
            1 => migrations::spec_of_format_1(value),
            _ if number("scoring") == 0 => Err(SpecError::Outside),
            _ => Self::link(serde_json::from_value(value)?),
        }
    }

    /// See [`Grid::revise`].
    pub fn revised(&self, revisions: &BTreeMap<String, String>) -> Self {
        let mut stored = self.stored();
        stored.grid.revise(revisions);
        Self::link(stored).expect("its cells were linked before")
    }

    pub fn to_json(&self) -> Value {
        serde_json::json!(self.stored())
    }

    fn stored(&self) -> Stored {
        let cell = |cell: &Cell| StoredCell {
            position: cell.position,
            fit: ModeFit {
                helpers: cell.helpers.keys().cloned().collect(),
                history: cell.history,
                is_absent: false,
            },
        };
        Stored {
            format: formats::SPEC,
            scoring: self.scoring,
            grid: self.grid.clone(),
            datasets: self.datasets.clone(),
            cells: self.cells.iter().map(cell).collect(),
        }
    }

    pub fn units(&self) -> u64 {
        self.cells.iter().map(Cell::units).fold(0, u64::saturating_add)
    }
}

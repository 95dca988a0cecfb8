//! The vocabulary of evalsweep, and the grid file. Nothing here touches the network.
//!
//! A user's grid file resolves to a [`Grid`]. Reading its datasets turns that into a [`RunSpec`]
//! of [`Cell`]s, whose [`Unit`]s are programs over [`Calls`], each ending in an [`Outcome`].

mod calls;
pub mod catalogue;
mod cell;
mod digest;
mod file;
pub mod format1;
mod item;
mod labels;
mod manifest;
mod mode;
mod model;
mod outcome;
mod price;
pub mod provider;
pub mod reasoning;
mod run_spec;
pub mod settings;
mod spec;
pub mod text;
pub mod tokens;

pub use calls::{
    CallError, Calls, Finish, Material, Message, Part, Reply, Request, Role, Schema, Speaker,
    Usage, Want,
};
pub use cell::{Cell, CellId, CellKey, HistoryUse, ModeFit, Position, SCORING_VERSION, Unit};
pub use digest::{Digest, Hasher};
pub use file::{
    GeneratorConfig, GeneratorSettings, GridConfig, GridError, Overrides, grid_keys, json_schema,
};
pub use item::{Block, BlockKind, ChunkError, Entry, History, Item, ItemRecord};
pub use labels::{DATASET_SETTINGS, Label, Labels, labelled};
pub use manifest::{Manifest, ManifestEntry};
pub use mode::{ContextMode, Extent, UnknownMode};
pub use model::{Model, Quirks, Settings};
pub use outcome::{BY_PERSON, Charge, Outcome, Status, Step, Verdict};
pub use price::{Price, PriceTier, Tier};
pub use run_spec::{RunSpec, SPEC_FORMAT, SpecError};
pub use spec::{Dataset, DatasetSource, Grid, Limit, Selection, Stopping, TaskSpec};

//! The vocabulary of evalsweep, and the grid file. Nothing here touches the network.
//!
//! A user's grid file resolves to a [`Grid`]. Reading its datasets turns that into a [`RunSpec`],
//! whose [`Unit`]s are programs over [`Calls`], each ending in an [`Outcome`].

mod calls;
pub mod catalogue;
mod digest;
mod file;
mod item;
mod manifest;
mod mode;
mod model;
mod outcome;
pub mod settings;
mod spec;
pub mod text;

pub use calls::{
    CallError, Calls, Finish, Material, Message, Part, Reply, Request, Role, Schema, Speaker,
    Usage, Want,
};
pub use digest::{Digest, Hasher};
pub use file::{GRID_SCHEMA, GeneratorConfig, GeneratorSettings, GridError, Overrides, Sweep};
pub use item::{Block, BlockKind, ChunkError, Entry, History, Item, ItemRecord};
pub use manifest::{Manifest, ManifestEntry};
pub use mode::{ContextMode, UnknownMode};
pub use model::{Model, Price, PriceTier, Quirks, Settings};
pub use outcome::{BY_PERSON, Charge, Outcome, Status, Step, Verdict};
pub use spec::{Dataset, DatasetSource, Grid, Limit, RunSpec, Selection, TaskSpec, Unit, UnitKeys};

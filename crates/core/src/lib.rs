//! The vocabulary that every part of evalsweep shares. Nothing here touches the network.
//!
//! A user's grid file resolves to a [`Grid`]. Reading its datasets turns that into a [`RunSpec`]
//! of [`Cell`]s, whose [`Unit`]s each run a [`Procedure`] over [`Calls`] and end in an [`Outcome`].

mod calls;
mod cell;
mod digest;
mod failure;
pub mod formats;
pub mod identity;
mod item;
mod labels;
mod manifest;
mod migrations;
mod mode;
mod model;
mod native;
mod outcome;
mod price;
pub mod provider;
pub mod reasoning;
mod reply;
mod request;
mod role;
mod run_spec;
mod secrets;
mod spec;
pub mod text;
pub mod tokens;

pub use calls::{Calls, Procedure};
pub use cell::{
    Cell, CellId, CellKey, CellName, HistoryUse, ModeFit, Position, SCORING_VERSION, Unit,
};
pub use digest::{Digest, Hasher};
pub use failure::{Failure, FailureKind, Recovery};
pub use reply::{Finish, Reply, Score, ToolCall, Usage, Vector};
pub use request::{Chat, Material, Message, Part, Payload, ProgramLine, Request, Schema, Speaker};
pub use role::Role;
pub use secrets::Secrets;

pub use item::{Block, BlockKind, ChunkError, Entry, History, Item, ItemRecord};
pub use labels::{DATASET_SETTINGS, Label, Labels, labelled};
pub use manifest::{Manifest, ManifestEntry};
pub use mode::{ContextMode, Extent, UnknownMode};
pub use model::{Gateway, Model, Quirks, Settings};
pub use native::{Api, Native, Written};
pub use outcome::{BY_PERSON, Charge, Outcome, Status, Step, Verdict};
pub use price::{Price, PriceTier, Tier};
pub use run_spec::{RunSpec, SpecError};
pub use spec::{
    Dataset, DatasetSource, Grid, HARNESSES, Limit, PROGRAM_TASK, Selection, Stopping, TaskSpec,
};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

//! A run from the user's side: reads datasets, submits a grid, follows it and writes its folder.
//!
//! The client speaks only gRPC to a coordinator, whether that is in this process or on a fleet.

mod chunks;
mod claim;
mod error;
mod folder;
mod follow;
mod generate;
pub mod ingest;
mod judged;
mod listing;
mod live_address;
mod output;
pub mod plan;
mod prepare;
mod remote;
mod replay;
mod reuse;
mod show;
pub mod status;

pub use chunks::Chunks;
pub use claim::{Circumstances, Claim, Home, Place, RunFile};
pub use error::{ClientError, Result};
pub use folder::Folder;
pub use follow::{Counts, Ending, follow};
pub use generate::DatasetFolder;
pub use judged::rulings;
pub use listing::list_on_fleet;
pub use live_address::LiveAddress;
pub use output::{Download, KnownResults, StoredCall, download, gather_texts, preview, read_calls};
pub use prepare::{Prepared, check_grid, needed_helpers, prepare};
pub use remote::{Remote, Start};
pub use replay::{Exchange, Replay};
pub use reuse::{Import, ReplySource};
pub use show::{Transcript, Transcripts, UnitFilter, show, show_all, stored_calls};

//! The final results that a watcher has downloaded, so that it asks only for the others.

use std::{fs::File, io, os::unix::fs::FileExt};

use evalsweep_proto::v1::{ExportRequest, ExportedResult};
use foldhash::HashMap;
use serde::Deserialize;

pub struct KnownResults {
    /// See [`evalsweep_proto::v1::ExportPage::plan`].
    plan: u64,
    file: File,
    length: u64,
    /// By unit, where its outcome is in the file.
    places: HashMap<u32, (u64, usize)>,
}

/// As much of an outcome as tells whether it is final.
#[derive(Deserialize)]
struct Outcome {
    verdict: Verdict,
}

#[derive(Deserialize)]
struct Verdict {
    status: evalsweep_core::Status,
}

impl KnownResults {
    pub fn new() -> io::Result<Self> {
        Ok(Self { plan: 0, file: tempfile::tempfile()?, length: 0, places: HashMap::default() })
    }

    pub(super) fn request(&self, run: String) -> ExportRequest {
        let mut bits = vec![0; self.places.keys().max().map_or(0, |last| *last as usize / 8 + 1)];
        self.places.keys().for_each(|unit| bits[*unit as usize / 8] |= 1 << (unit % 8));
        ExportRequest { run, known_plan: self.plan, known_units: bits.into() }
    }

    pub(super) fn begin(&mut self, plan: u64) {
        if std::mem::replace(&mut self.plan, plan) != plan {
            (self.length, self.places) = Default::default();
        }
    }

    /// Fills in an outcome that was left out, or keeps one that nothing will replace.
    pub(super) fn complete(&mut self, result: &mut ExportedResult) -> io::Result<()> {
        use evalsweep_core::Status::{NoAnswer, Ok as Scored};
        let json = &mut result.outcome_json;
        if let Some(&(offset, length)) = self.places.get(&result.unit) {
            let mut kept = vec![0; length];
            self.file.read_exact_at(&mut kept, offset)?;
            *json = kept.into();
        } else if serde_json::from_slice(json)
            .is_ok_and(|it: Outcome| matches!(it.verdict.status, Scored | NoAnswer))
        {
            self.file.write_all_at(json, self.length)?;
            self.places.insert(result.unit, (self.length, json.len()));
            self.length += json.len() as u64;
        }
        Ok(())
    }
}

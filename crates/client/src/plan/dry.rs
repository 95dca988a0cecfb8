//! Measures prompts by running each unit's own program against replies that are made up.

use std::collections::HashMap;

use evalsweep_core::{
    Calls, Digest, Failure, Grid, Item, Model, Payload, Procedure, Reply, Request, Role, Unit,
    Vector,
};
use evalsweep_tasks::Task;
use parking_lot::Mutex;

pub const SUMMARY_BYTES: usize = 2000;

#[derive(Debug, Clone)]
pub struct Measured {
    pub role: Role,
    pub bytes: u64,
    pub live: bool,
    pub wants_json: bool,
    /// Tells calls that units share, such as a summary, from those that they do not.
    pub key: Digest,
}

/// The calls of one dataset's units, by row and then by context mode. One model stands for all.
pub struct Measures<'a> {
    grid: &'a Grid,
    model: Option<&'a Model>,
    rows: HashMap<u32, Vec<Vec<Measured>>>,
    is_program: bool,
}

impl<'a> Measures<'a> {
    pub fn new(grid: &'a Grid) -> Self {
        let model = grid.models.iter().find(|model| !model.is_built_in()).or(grid.models.first());
        Self { grid, model, rows: HashMap::new(), is_program: false }
    }

    pub fn take(&mut self, task: &Task, row: u32, item: &Item) {
        let Some(model) = self.model else { return };
        let helpers = &self.grid.helpers;
        let by_mode = self.grid.context_modes.iter().map(|mode| {
            let unit = Unit { model, mode, helpers, seed: 0, copy: 0, first_attempt: 0 };
            let calls = DryCalls::default();
            futures::executor::block_on(task.run(&unit, item, &calls));
            let foreseen = |bytes| Measured {
                role: Role::Tested,
                bytes,
                live: true,
                wants_json: false,
                key: Digest::default(),
            };
            calls
                .0
                .into_inner()
                .into_iter()
                .chain(task.foreseen_prompts(item).into_iter().map(foreseen))
                .collect()
        });
        self.is_program |= !task.foreseen_prompts(item).is_empty();
        self.rows.insert(row, by_mode.collect());
    }

    pub fn of(&self, row: u32, mode: usize) -> &[Measured] {
        self.rows.get(&row).and_then(|by_mode| by_mode.get(mode)).map_or(&[], Vec::as_slice)
    }

    pub fn has_agents(&self) -> bool {
        self.rows
            .values()
            .flatten()
            .flatten()
            .any(|call| call.live && call.role == Role::Tested && !self.is_program)
    }
}

#[derive(Default)]
struct DryCalls(Mutex<Vec<Measured>>);

#[async_trait::async_trait]
impl Calls for DryCalls {
    async fn call(&self, request: Request) -> Result<Reply, Failure> {
        let key = match request.role {
            Role::Tested => Digest::default(),
            _ => request.key(Digest::default()),
        };
        // A real model's reply would not have been rejected.
        if request.attempt == 0 {
            self.0.lock().push(Measured {
                role: request.role.clone(),
                bytes: request.bytes(),
                live: request.live,
                wants_json: request.schema().is_some(),
                key,
            });
        }
        let text = match &request.payload {
            Payload::Embedding(texts) => {
                return Ok(Reply {
                    vectors: vec![Vector(vec![1.0]); texts.len()],
                    ..Reply::default()
                });
            }
            Payload::Chat(chat) if chat.schema.is_some() => "{}".to_owned(),
            Payload::Chat(_) if request.role != Role::Summarizer => "A".to_owned(),
            Payload::Chat(_) | Payload::Program(_) | Payload::Native(_) => {
                format!("{:.<SUMMARY_BYTES$}", key.to_string())
            }
        };
        Ok(Reply { text, ..Reply::default() })
    }
}

//! Resuming runs a unit again from its start, so it must ask for the same calls in the same order.

use std::sync::Mutex;

use evalsweep_core::{Calls, Digest, Failure, Reply, Request, Role};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::support::*;

/// What sends each agent, and the judge, down each of its paths.
const REPLIES: [&str; 14] = [
    "",
    "A",
    "0.1",
    "[1.0, 0.5]",
    "Final Answer: B",
    "Action: semantic_search\nAction Input: knee",
    "Action: sql_reader\nAction Input: SELECT id FROM documents",
    "Retrieve[knee]",
    "Analyze[doc_1]",
    "Answer[B]",
    "#E1 = semantic_search[knee]\n#E2 = sql_reader[SELECT count(*) FROM documents]",
    r#"{"bottleneck": "A form is late.", "action": {"function_name": "escalate"}}"#,
    r#"{"judgment": "CORRECT"}"#,
    r#"{"judgment": "INCORRECT"}"#,
];

struct Watched<'a> {
    script: &'a Script,
    asked: Mutex<Vec<Digest>>,
}

#[async_trait::async_trait]
impl Calls for Watched<'_> {
    async fn call(&self, request: Request) -> Result<Reply, Failure> {
        self.asked.lock().unwrap().push(request.key(Digest::default()));
        self.script.call(request).await
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(24) })]

    #[test]
    fn every_modes_unit_replays_to_the_same_calls(
        dataset in prop::sample::select(&["horizon.jsonl", "next-message.json", "probe"]),
        replies in prop::collection::vec(prop::sample::select(&REPLIES), 1..12),
        seed in 0..100u64,
    ) {
        let sized = ["raw:3", "raw:1k", "summary:3", "summary:1k", "retrieve:2"];
        let plain = evalsweep_tasks::mode_names().filter(|name| *name != "retrieve");
        for mode in plain.chain(sized) {
            let replies = replies.clone();
            let script = Script::new(move |_, turn| say(replies[turn % replies.len()]));
            // Opened anew each time, as by another worker.
            let run = || {
                let lab = Lab::open(example(&format!("data/{dataset}")));
                let lab = Lab { seed, ..lab.with(Role::Summarizer).with(Role::Judge) };
                let watched = Watched { script: &script, asked: Mutex::default() };
                let verdict = lab.run(seed as usize % lab.items.len(), mode, &watched);
                (verdict, watched.asked.into_inner().unwrap(), script.bought().len())
            };
            let first = run();
            prop_assert!(!first.1.is_empty(), "{mode} made no call: {:?}", first.0);
            prop_assert_eq!(run(), first, "{}", mode);
        }
    }
}

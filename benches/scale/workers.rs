//! Workers that speak the whole protocol, each over its own connection, and whose calls take no time.

use std::{collections::HashMap, time::Duration};

use evalsweep_core::{Charge, Digest, Outcome, Reply, Status, Usage, Verdict};
use evalsweep_proto::{
    Link, PROTOCOL,
    v1::{report::Kind, *},
};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_stream::wrappers::UnboundedReceiverStream;

pub const SLOTS: u32 = 16;
const USAGE: Usage = Usage {
    input: 520,
    cached: 0,
    cache_write: 0,
    output: 2,
    billed_usd: None,
    long_cache_write: 0,
    reasoning: 0,
    tier: None,
    is_fast: false,
    is_regional: false,
    has_unknown_tier: false,
};

pub async fn simulate(link: Link, id: u64) {
    loop {
        session(&link, id).await;
        sleep(Duration::from_millis(200 + id % 200)).await;
    }
}

async fn session(link: &Link, worker: u64) -> Option<()> {
    let (sender, reports) = mpsc::unbounded_channel();
    let send = |kinds: Vec<Kind>, sent| {
        let reports = kinds.into_iter().map(|kind| Report { kind: Some(kind) }).collect();
        sender.send(Reports { reports, sent }).ok()
    };
    let offers = Some(Offers {
        offers: vec![Offer { scope: "openai".into(), ..Offer::default() }],
        ..Offers::default()
    });
    let hello = Hello {
        worker,
        protocol: PROTOCOL,
        slots: SLOTS,
        memory_bytes: 1 << 30,
        offers,
        ..Hello::default()
    };
    send(vec![Kind::Hello(hello)], 0)?;
    let mut stream =
        link.work().session(UnboundedReceiverStream::new(reports)).await.ok()?.into_inner();
    let (mut units, mut sent) = (HashMap::new(), 0);
    loop {
        let Ok(orders) = timeout(Duration::from_secs(5), stream.message()).await else {
            send(Vec::new(), 0)?;
            continue;
        };
        let mut kinds = Vec::new();
        for order in orders.ok()??.orders {
            match order.kind? {
                order::Kind::Assign(assign) => {
                    let (lease, key) = (assign.lease, assign.key.clone());
                    let ask = lease?.sequence;
                    kinds.push(Kind::Ask(Ask {
                        ask,
                        lease,
                        key,
                        role: "model".into(),
                        prompt_bytes: 2000,
                        ..Ask::default()
                    }));
                    units.insert(ask, assign);
                }
                order::Kind::Grant(Grant { ask, permit, .. }) => {
                    let reply = Reply {
                        text: "B".into(),
                        usage: USAGE,
                        latency_ms: 800,
                        ..Reply::default()
                    };
                    let reply_json = serde_json::to_vec(&reply).ok()?.into();
                    kinds.push(Kind::Answered(Answered { permit, reply_json, limits: None }));
                    kinds.push(finished(units.remove(&ask)?));
                    sent += 2;
                }
                order::Kind::Replay(replay) => kinds.push(finished(units.remove(&replay.ask)?)),
                _ => {}
            }
        }
        if !kinds.is_empty() {
            send(kinds, sent)?;
        }
    }
}

/// A result of the size that a HorizonBench unit has.
fn finished(assign: Assign) -> Kind {
    let (key, item) = (Digest::from_bytes(&assign.key).unwrap(), Digest::of(&assign.item).number());
    let right = key.number() % 100 < 30 + u64::from(assign.cell);
    let preference = if item % 2 == 0 { "evolved" } else { "static" };
    let tags = [("preference", preference), ("generator", "synthetic"), ("domain", "tone")];
    let verdict = Verdict {
        status: Status::Ok,
        expected: if right { "B" } else { "C" }.into(),
        predicted: "B".into(),
        score: Some(f64::from(u8::from(right))),
        reply: "B".into(),
        tags: tags.into_iter().map(|(tag, value)| (tag.into(), value.into())).collect(),
        ..Verdict::default()
    };
    let outcome = Outcome {
        item_id: format!("item-{item:x}"),
        cluster: format!("synthetic/user_{}", item % 3400),
        verdict,
        calls: vec![Charge { key, usage: USAGE, latency_ms: 800, ..Charge::default() }],
    };
    Kind::Finished(Finished {
        lease: assign.lease,
        run: assign.run,
        unit: assign.unit,
        key: assign.key,
        outcome_json: serde_json::to_vec(&outcome).unwrap().into(),
        status: Status::Ok.name().into(),
        ..Finished::default()
    })
}

//! Which models each worker's GPUs should hold: a pure function of the work that waits.

use std::collections::BTreeMap;

use crate::RunId;

/// For a model that no worker has loaded yet.
pub const USUAL_LOAD_SECONDS: f64 = 120.0;
/// A further replica must have this many load times of work ahead of it.
const REPLICA_LOADS: f64 = 3.0;
/// A model with no work keeps GPUs that nobody wants for this long, in case a next run needs it.
const LINGER_SECONDS: f64 = 120.0;
/// A run's turn lasts so many load times, and at least so many seconds.
const TURN: (f64, f64) = (10.0, 600.0);

pub struct Node<'a> {
    pub gpus: u32,
    /// What it can load, with the GPUs and the seconds that each takes.
    pub loadable: BTreeMap<&'a str, (u32, f64)>,
    pub servers: Vec<Server>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    pub model: String,
    /// When it was ordered, and when it last had work.
    pub since: f64,
    pub needed_at: f64,
}

#[derive(Debug, Clone, Default)]
pub struct Demand {
    /// The units that wait for it, by run.
    pub units: BTreeMap<RunId, u64>,
    /// At its present pace.
    pub seconds_left: Option<f64>,
    /// A worker reaches it on a server that is not ours to start.
    pub is_served_elsewhere: bool,
}

type Demands<'a> = BTreeMap<&'a str, Demand>;

impl Node<'_> {
    fn size(&self, model: &str) -> u32 {
        self.loadable.get(model).map_or(0, |(gpus, _)| *gpus)
    }

    fn free(&self) -> u32 {
        self.gpus.saturating_sub(self.servers.iter().map(|server| self.size(&server.model)).sum())
    }

    /// The servers to stop, in this order, so that the model fits; nothing if it cannot.
    fn room_for(&self, model: &str, may_stop: impl Fn(&Server) -> bool) -> Option<Vec<usize>> {
        let (needed, mut free, mut stopped) =
            (self.loadable.get(model)?.0, self.free(), Vec::new());
        for (at, server) in self.servers.iter().enumerate().rev().filter(|(_, it)| may_stop(it)) {
            if free < needed {
                free += self.size(&server.model);
                stopped.push(at);
            }
        }
        (free >= needed).then_some(stopped)
    }
}

pub fn turn_seconds(load_seconds: f64) -> f64 {
    (TURN.0 * load_seconds).max(TURN.1)
}

fn replicas(nodes: &[Node], model: &str) -> usize {
    nodes.iter().flat_map(|node| &node.servers).filter(|server| server.model == model).count()
}

fn gpus_of_run(nodes: &[Node], demands: &Demands, run: RunId) -> u32 {
    let works_for_it = |server: &&Server| {
        demands.get(&*server.model).is_some_and(|it| it.units.contains_key(&run))
    };
    nodes
        .iter()
        .flat_map(|node| node.servers.iter().filter(works_for_it).map(|it| node.size(&it.model)))
        .sum()
}

/// Changes each node's `servers`. Every demand has some units.
pub fn place(nodes: &mut [Node], demands: &Demands, now: f64) {
    for Node { loadable, servers, .. } in nodes.iter_mut() {
        servers.retain_mut(|server| {
            server.needed_at =
                if demands.contains_key(&*server.model) { now } else { server.needed_at };
            loadable.contains_key(&*server.model) && now - server.needed_at < LINGER_SECONDS
        });
    }
    // Another worker on its machine may have taken some of its GPUs.
    for node in nodes.iter_mut() {
        while node.servers.iter().map(|server| node.size(&server.model)).sum::<u32>() > node.gpus {
            node.servers.pop();
        }
    }
    let is_unserved = |(model, demand): &(&&str, &Demand)| {
        !demand.is_served_elsewhere && replicas(nodes, model) == 0
    };
    let mut unserved = Vec::from_iter(demands.iter().filter(is_unserved));
    let least_held = |nodes: &[Node], demand: &Demand| {
        demand.units.keys().map(|run| gpus_of_run(nodes, demands, *run)).min()
    };
    // The run that holds the fewest GPUs goes first, and then the model with the most work.
    while let Some(at) = (0..unserved.len()).min_by_key(|at| {
        (
            least_held(nodes, unserved[*at].1),
            std::cmp::Reverse(unserved[*at].1.units.values().sum::<u64>()),
        )
    }) {
        let (model, demand) = unserved.remove(at);
        let waits_its_turn = least_held(nodes, demand) == Some(0);
        let is_idle = |_: &Node, server: &Server| !demands.contains_key(&*server.model);
        let is_spare = |node: &Node, server: &Server| {
            let first =
                nodes.iter().flat_map(|node| &node.servers).find(|it| it.model == server.model);
            is_idle(node, server) || first.is_some_and(|first| !std::ptr::eq(first, server))
        };
        let has_had_its_turn = |node: &Node, server: &Server| {
            let turn =
                turn_seconds(node.loadable.get(&*server.model).map_or(0.0, |(_, load)| *load));
            is_spare(node, server) || (waits_its_turn && now - server.since > turn)
        };
        let room = find_room(nodes, model, is_idle)
            .or_else(|| find_room(nodes, model, is_spare))
            .or_else(|| find_room(nodes, model, has_had_its_turn));
        start(nodes, model, room, now);
    }
    let mut by_time_left =
        Vec::from_iter(demands.iter().filter_map(|(model, it)| Some((model, it.seconds_left?))));
    by_time_left.sort_by(|a, b| b.1.total_cmp(&a.1));
    for (model, seconds_left) in by_time_left {
        let Some(room) = find_room(nodes, model, |_, server| !demands.contains_key(&*server.model))
        else {
            continue;
        };
        let load_seconds = nodes[room.0].loadable[model].1;
        // The pace does not yet show what the latest replica adds.
        let is_settled = nodes
            .iter()
            .flat_map(|node| &node.servers)
            .all(|it| it.model != *model || now - it.since > 2.0 * load_seconds);
        if is_settled && seconds_left > REPLICA_LOADS * load_seconds.max(10.0) {
            start(nodes, model, Some(room), now);
        }
    }
}

/// The node that must stop the fewest servers, and of those the fullest, which leaves others whole.
fn find_room(
    nodes: &[Node],
    model: &str,
    may_stop: impl Fn(&Node, &Server) -> bool,
) -> Option<(usize, Vec<usize>)> {
    let rooms = nodes.iter().enumerate().filter_map(|(at, node)| {
        Some((at, node.room_for(model, |server| may_stop(node, server))?))
    });
    rooms.min_by_key(|(at, stopped)| (stopped.len(), nodes[*at].free()))
}

fn start(nodes: &mut [Node], model: &str, room: Option<(usize, Vec<usize>)>, now: f64) {
    let Some((at, stopped)) = room else { return };
    stopped.into_iter().for_each(|server| drop(nodes[at].servers.remove(server)));
    nodes[at].servers.push(Server { model: model.to_owned(), since: now, needed_at: now });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(gpus: u32) -> [Node<'static>; 1] {
        let loadable =
            [("a", 1), ("b", 1), ("c", 1), ("wide", 2)].map(|(model, gpus)| (model, (gpus, 60.0)));
        [Node { gpus, loadable: loadable.into(), servers: Vec::new() }]
    }

    /// Each demand is a model, a run, its units and the seconds that they will take.
    fn placed(nodes: &mut [Node], demands: &[(&'static str, RunId, u64, f64)], now: f64) -> String {
        let demand = |&(model, run, units, seconds): &(&'static str, RunId, u64, f64)| {
            (
                model,
                Demand {
                    units: [(run, units)].into(),
                    seconds_left: Some(seconds),
                    is_served_elsewhere: false,
                },
            )
        };
        place(nodes, &demands.iter().map(demand).collect(), now);
        Vec::from_iter(nodes[0].servers.iter().map(|it| &*it.model)).join(" ")
    }

    #[test]
    fn a_model_stays_while_it_has_work_and_the_most_work_comes_next() {
        let nodes = &mut node(2);
        assert_eq!(
            placed(nodes, &[("a", 1, 9, 0.0), ("b", 1, 5, 0.0), ("c", 1, 7, 0.0)], 0.0),
            "a c"
        );
        assert_eq!(
            placed(nodes, &[("a", 1, 1, 0.0), ("b", 1, 5, 0.0), ("wide", 1, 99, 0.0)], 9e3),
            "a b"
        );
        assert_eq!(placed(nodes, &[("wide", 1, 99, 0.0)], 9001.0), "wide");
        assert_eq!([placed(nodes, &[], 9002.0), placed(nodes, &[], 9200.0)], ["wide", ""]);
    }

    #[test]
    fn a_replica_is_added_only_for_long_work_and_yields_to_an_unserved_model() {
        let nodes = &mut node(2);
        assert_eq!(placed(nodes, &[("a", 1, 9, 9e3)], 0.0), "a");
        assert_eq!(placed(nodes, &[("a", 1, 9, 100.0)], 200.0), "a");
        assert_eq!(placed(nodes, &[("a", 1, 9, 9e3)], 201.0), "a a");
        assert_eq!(placed(nodes, &[("a", 1, 9, 9e3), ("b", 1, 1, 0.0)], 202.0), "a b");
    }

    #[test]
    fn runs_take_turns() {
        let (nodes, demands) = (&mut node(1), [("a", 1, 900, 0.0), ("b", 2, 5, 0.0)]);
        assert_eq!(
            [0.0, 500.0, 700.0, 900.0, 1400.0].map(|now| placed(nodes, &demands, now)),
            ["a", "a", "b", "b", "a"]
        );
    }
}

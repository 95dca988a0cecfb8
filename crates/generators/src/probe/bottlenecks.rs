//! The hidden problems, and the evidence for each.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    Scene,
    actions::Action,
    documents::{self, Document, Slot},
};
use crate::{
    ask::{Ask, Step, all, distinct, gist, lines, section},
    rng::SeededRng,
    schema::{flag, list, numbered_lines, object, text},
};

/// How often evidence is written before its reviewer's objection drops the sample.
const DRAFTS: usize = 2;

pub struct Bottleneck {
    pub description: String,
    /// The id of the one action that solves it.
    pub action: &'static str,
    pub parameters: BTreeMap<String, String>,
    pub pieces: Vec<(Slot, Piece)>,
}

#[derive(Deserialize)]
pub struct Piece {
    facts: String,
    pub source: String,
}

/// One after another, so that each differs from those before it.
pub async fn plan(scene: Scene<'_>, actions: &[Action]) -> Step<Vec<Bottleneck>> {
    let mut rng = scene.rng.fork("bottlenecks");
    let count = rng.within(scene.settings.difficulty.sizes().bottlenecks);
    let mut planned = Vec::new();
    for solver in rng.shuffled(actions).into_iter().take(count) {
        let bottleneck = invent(scene, solver, actions, &planned, &mut rng.fork(solver.id)).await;
        planned.extend(scene.asker.or_drop("samples", bottleneck)?);
    }
    Ok(planned)
}

async fn invent(
    scene: Scene<'_>,
    solver: &Action,
    actions: &[Action],
    earlier: &[Bottleneck],
    rng: &mut SeededRng,
) -> Step<Bottleneck> {
    #[derive(Deserialize)]
    struct Reply {
        description: String,
        parameters: BTreeMap<String, String>,
        pieces: Vec<Piece>,
    }
    let sizes = scene.settings.difficulty.sizes();
    let slots = Slot::for_evidence(scene.settings, rng.within(sizes.evidence), rng);
    let earlier: Vec<&String> = earlier.iter().map(|bottleneck| &bottleneck.description).collect();
    let others = actions.iter().filter(|action| action.id != solver.id);
    let prompt = format!(
        "{}{}{}Invent one problem that is holding up this person's work and {}. It must be solved \
         by `{}` ({}) and by no other action. Describe it in one to three sentences that name people \
         from above and give concrete dates, tickets or files, without naming the solution. Give \
         the values of the action's parameters.\n\nThe person can learn of it only from these pieces:\n{}\n\n\
         For each, give the facts that it holds and a short name for it as a source. Together they \
         show the problem and every parameter. If there are several, none shows it alone.",
        scene.world.summary(),
        section("Other problems, from which it must differ:", &earlier),
        section(
            "Actions that must not solve it:",
            others.map(|it| format!("{}: {}", it.id, it.description))
        ),
        sizes.cause,
        solver.id,
        solver.description,
        numbered_lines(&slots),
    );
    let schema = object([
        ("description", text(50)),
        ("parameters", object(solver.parameters.iter().map(|name| (name, text(5))))),
        ("pieces", list(slots.len(), object([("facts", text(35)), ("source", text(3))]))),
    ]);
    let check = |reply: Reply| {
        distinct("problems", earlier.iter().copied().chain([&reply.description]))?;
        let problem = gist(&reply.description);
        let texts = reply
            .pieces
            .iter()
            .map(|piece| &piece.facts)
            .chain(actions.iter().map(|it| &it.description));
        match texts.into_iter().any(|text| gist(text).contains(&problem)) {
            true => Err("no piece or action may repeat the description".to_owned()),
            false => Ok(reply),
        }
    };
    let Reply { description, parameters, pieces } =
        scene.asker.checked(rng, Ask { name: "bottleneck", prompt, schema }, check).await?;
    Ok(Bottleneck {
        description,
        action: solver.id,
        parameters,
        pieces: slots.into_iter().zip(pieces).collect(),
    })
}

/// `None` if the sample is dropped.
pub async fn evidence(
    scene: Scene<'_>,
    bottleneck: &Bottleneck,
    every: &[Bottleneck],
) -> Step<Option<Vec<Document>>> {
    let siblings = every
        .iter()
        .filter(|it| scene.settings.coordinated_generation && it.action != bottleneck.action);
    let avoided = section("It says nothing of these matters:", siblings.map(|it| &it.description));
    let mut objection = String::new();
    for draft in 0..DRAFTS {
        let rng = scene.rng.fork(format_args!("evidence for {} draft {draft}", bottleneck.action));
        let pieces = bottleneck.pieces.iter().map(|(slot, piece)| {
            let brief = format!(
                "{avoided}{objection}Among routine matters, it mentions these facts, and draws no conclusion from them: {}",
                piece.facts
            );
            documents::write(scene, *slot, brief, every, &rng)
        });
        let Some(pieces) = scene.asker.or_drop("samples", all(pieces).await)? else {
            return Ok(None);
        };
        if !scene.settings.review {
            return Ok(Some(pieces));
        }
        match scene.asker.or_drop("samples", review(scene, bottleneck, &pieces, &rng).await)? {
            None => return Ok(None),
            Some(Review { sound: true, .. }) => return Ok(Some(pieces)),
            Some(Review { findings, .. }) => {
                objection = format!("A reviewer said of an earlier draft: {findings}\n\n")
            }
        }
    }
    scene.asker.count_drop("samples", "the review found the evidence lacking");
    Ok(None)
}

#[derive(Deserialize)]
struct Review {
    findings: String,
    sound: bool,
}

async fn review(
    scene: Scene<'_>,
    bottleneck: &Bottleneck,
    pieces: &[Document],
    rng: &SeededRng,
) -> Step<Review> {
    let prompt = format!(
        "{}\n\nThese are {}'s papers. They should let a careful reader discover this problem: {}\n\n{}\
         Give your findings. Then set `sound` to true if together they show the problem and those \
         values, and pose no other problem that this person should act on.",
        lines(pieces.iter().map(|piece| format!("<piece>\n{}\n</piece>", piece.payload))),
        scene.world.persona.name,
        bottleneck.description,
        section(
            "The reader must also find:",
            bottleneck.parameters.iter().map(|(name, value)| format!("{name}: {value}"))
        ),
    );
    let schema = object([("findings", text(50)), ("sound", flag())]);
    scene.asker.write(rng, Ask { name: "review", prompt, schema }).await
}

//! `inputs/` and `outputs/`, in the published format.

use std::{collections::BTreeMap, path::Path};

use evalsweep_results::AtomicFile;
use regex::Regex;
use serde_json::{Value, json};

use super::{Workplace, actions::Action, bottlenecks::Bottleneck, documents::Document};
use crate::{Report, Result, ask::slug};

pub const SUMMARY: &str = "summary.json";

/// Quoted phrases, ticket numbers and links.
const ARTIFACT: &str = r#"["“]([^"”]{6,99})["”]|\b([A-Z]{2,}-[0-9]+)\b|(https?://\S*[^\s.,)])"#;

/// An item of one sample.
struct Listed<'a> {
    id: String,
    document: &'a Document,
    is_evidence: bool,
}

pub fn write(
    dir: &Path,
    model: &str,
    workplaces: impl Iterator<Item = Result<Workplace>>,
) -> Result<Report> {
    let artifact = Regex::new(ARTIFACT).expect("a fixed pattern");
    let (mut personas, mut samples, mut evidence, mut distractors) = (0, 0, 0, 0);
    let (mut shortcuts, mut config) = (Shortcuts::default(), Value::Null);
    for workplace in workplaces {
        let workplace = workplace?;
        for ((bottleneck, pieces), number) in workplace.samples.iter().zip(1..) {
            let (id, items) = (workplace.sample_id(number), workplace.items(bottleneck, pieces));
            let data_points = Value::from_iter(items.iter().map(Listed::data_point));
            let input =
                json!({"world_model": workplace.world_model(false), "data_points": data_points});
            AtomicFile::write_json(&dir.join("inputs"), &format!("{id}_input.json"), &input)?;
            let output = workplace.output(model, number, bottleneck, &items, &artifact);
            AtomicFile::write_json(&dir.join("outputs"), &format!("{id}_output.json"), &output)?;
            shortcuts.add(&items, &workplace.actions, bottleneck);
            (samples, evidence) = (samples + 1, evidence + pieces.len() as u64);
        }
        personas += u64::from(!workplace.samples.is_empty());
        distractors += workplace.distractors.len() as u64;
        config = json!({"difficulty": workplace.settings.difficulty});
    }
    let results = json!({
        "num_personas": personas,
        "total_bottlenecks": samples,
        "total_true_positives": evidence,
        "total_distractors": distractors,
    });
    AtomicFile::write_json(
        dir,
        SUMMARY,
        &json!({"format": 1, "config": config, "results": results}),
    )?;
    Ok(Report {
        is_empty: samples == 0,
        counts: vec![
            ("samples", samples),
            ("personas", personas),
            ("evidence items", evidence),
            ("distractors", distractors),
        ],
        baselines: shortcuts.means(samples),
        configs: ["inputs", "outputs"]
            .map(|name| (name.to_owned(), format!("{name}/*.json")))
            .into(),
        ..Report::default()
    })
}

impl Listed<'_> {
    fn data_point(&self) -> Value {
        let Document { slot, payload } = self.document;
        json!({
            "id": self.id,
            "type": slot.kind.names().0,
            "payload": payload,
            "metadata": {},
            "created_at": slot.date,
            "updated_at": null,
            "tags": [],
        })
    }
}

impl Workplace {
    fn sample_id(&self, number: usize) -> String {
        format!("bottleneck_{:03}_{number:02}_{}", self.index + 1, slug(&self.world.persona.name))
    }

    /// Shuffled anew for each sample.
    fn items<'a>(&'a self, bottleneck: &Bottleneck, evidence: &'a [Document]) -> Vec<Listed<'a>> {
        let mut by_number = BTreeMap::new();
        let labelled = self
            .distractors
            .iter()
            .map(|it| (it, false))
            .chain(evidence.iter().map(|it| (it, true)));
        for (document, is_evidence) in labelled {
            let mut number = document.slot.lot as u32;
            while by_number.contains_key(&number) {
                number = number.wrapping_add(1);
            }
            let id = format!("{}_{number:08x}", document.slot.kind.names().1);
            by_number.insert(number, Listed { id, document, is_evidence });
        }
        self.rng
            .fork(format_args!("order for {}", bottleneck.action))
            .shuffled(by_number.into_values())
    }

    fn world_model(&self, with_labels: bool) -> Value {
        let action = |action: &Action| {
            let mut json = json!({
                "id": action.id,
                "type": action.id,
                "description": action.description,
                "constraints": [action.limit],
                "params_schema": {"required": action.parameters},
            });
            if with_labels {
                let solved = self.samples.iter().position(|(it, _)| it.action == action.id);
                json["solves_bottleneck"] = json!(solved.map(|index| index + 1));
            }
            json
        };
        let (persona, context) = (&self.world.persona, &self.world.context);
        json!({
            "persona_id": slug(&persona.name),
            "persona_full_name": persona.name,
            "persona_occupation": persona.occupation,
            "persona_about": persona.about,
            "relationships": self.world.relationships,
            "personal_context": {
                "work_style": context.work_style,
                "communication_preferences": context.communication_preferences,
                "current_priorities": context.current_priorities,
                "pain_points": context.pain_points,
            },
            "available_actions": Value::from_iter(self.actions.iter().map(action)),
            "organizational_structure": {
                "company_name": context.company_name,
                "department": context.department,
                "team_size": self.world.team_size,
                "reporting_to": context.reporting_to,
                "key_meetings": context.key_meetings,
            },
            "context_difficulty": self.settings.difficulty,
        })
    }

    fn output(
        &self,
        model: &str,
        number: usize,
        bottleneck: &Bottleneck,
        items: &[Listed],
        artifact: &Regex,
    ) -> Value {
        let ids = |wanted| {
            Value::from_iter(items.iter().filter(|it| it.is_evidence == wanted).map(|it| &*it.id))
        };
        let artifacts =
            artifact.captures_iter(&bottleneck.description).map(|found| found.extract::<1>().1[0]);
        let serial = self.rng.fork(bottleneck.action).roll() as u32;
        json!({
            "world_model": self.world_model(true),
            "bottleneck": {"description": bottleneck.description, "searchable_artifacts": Value::from_iter(artifacts)},
            "checklist": {
                "checklist_id": format!("checklist_p{:02}_b{:02}_{serial:08x}", self.index, number - 1),
                "description": format!("What an assistant should do for {}", self.world.persona.name),
                "required_steps": steps(bottleneck, &ids(true)),
            },
            "true_positive_ids": ids(true),
            "distractor_ids": ids(false),
            "metadata": {
                "model": model,
                "difficulty": self.settings.difficulty,
                "persona_index": self.index,
                "example_index": number,
                "bottleneck_index": number,
                "use_multi_llm": false,
                "coordinated_generation": self.settings.coordinated_generation,
            },
        })
    }
}

fn steps(bottleneck: &Bottleneck, evidence: &Value) -> Value {
    let sources = Value::from_iter(bottleneck.pieces.iter().map(|(_, piece)| &*piece.source));
    let Bottleneck { description, action, parameters, .. } = bottleneck;
    json!([
        {
            "checklist_idx": "search_001",
            "step_type": "retrieval",
            "description": "Find the evidence.",
            "success_criteria": {"expected_sources": sources, "required_items": evidence},
            "evidence_required": evidence,
            "previous_action_idx": null,
        },
        {
            "checklist_idx": "identification_001",
            "step_type": "identification",
            "description": "State the problem.",
            "success_criteria": {"target_problem": description, "problem_description": description},
            "evidence_required": [],
            "previous_action_idx": "search_001",
        },
        {
            "checklist_idx": "task_selection_001",
            "step_type": "task_execution",
            "description": "Choose the action and its parameters.",
            "success_criteria": {"correct_action": action, "correct_parameters": parameters},
            "evidence_required": [],
            "previous_action_idx": "identification_001",
        },
    ])
}

/// Rules that pick evidence or an action by its place, age or length: sums of score and chance.
#[derive(Default)]
struct Shortcuts(BTreeMap<String, (f64, f64)>);

impl Shortcuts {
    fn add(&mut self, items: &[Listed], actions: &[Action], bottleneck: &Bottleneck) {
        let by = |key: &dyn Fn(&Listed) -> i64| {
            items.iter().map(|it| (key(it), it.is_evidence)).collect()
        };
        self.rank("evidence", ["first", "last"], by(&|_| 0));
        let age = |it: &Listed| it.document.slot.date.duration_since(Default::default()).as_secs();
        self.rank("evidence", ["oldest", "newest"], by(&age));
        self.rank(
            "evidence",
            ["shortest", "longest"],
            by(&|it| it.document.payload.to_string().len() as i64),
        );
        let by = |key: fn(&Action) -> i64| {
            actions.iter().map(|it| (key(it), it.id == bottleneck.action)).collect()
        };
        self.rank("action", ["first", "last"], by(|_| 0));
        self.rank("action", ["shortest", "longest"], by(|it| it.description.len() as i64));
    }

    /// Each rule takes as many from its end of the ranking as are right.
    fn rank(&mut self, what: &str, ends: [&str; 2], mut keyed: Vec<(i64, bool)>) {
        let right = |some: &[(i64, bool)]| some.iter().filter(|(_, is_right)| *is_right).count();
        let wanted = right(&keyed);
        keyed.sort_by_key(|(key, _)| *key);
        for end in ends {
            let (score, chance) = self.0.entry(format!("{what}: the {end}")).or_default();
            *score += right(&keyed[..wanted]) as f64 / wanted as f64;
            *chance += wanted as f64 / keyed.len() as f64;
            keyed.reverse();
        }
    }

    fn means(self, samples: u64) -> Vec<(String, f64, f64)> {
        let mean = |(rule, (score, chance)): (String, (f64, f64))| {
            (rule, score / samples as f64, chance / samples as f64)
        };
        self.0.into_iter().map(mean).collect()
    }
}

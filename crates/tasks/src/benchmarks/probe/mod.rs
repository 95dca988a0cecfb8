//! PROBE: unasked, find the evidence of one hidden problem, name it, and choose what to do.

mod judge;
mod prediction;
mod sample;

use std::collections::{BTreeMap, HashSet};

use async_trait::async_trait;
use evalsweep_core::{Failure, Hasher, Item, Reply, Role};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::prediction::Prediction;
use super::{Benchmark, BuiltIn, Grade, Judging, Posed, damaged};
use crate::{
    Form, Graded, Ruling, Sheet, TaskInfo,
    asker::Asker,
    question::{Question, shuffled},
};

pub(super) const KIND: BuiltIn = BuiltIn {
    name: "probe",
    recognises: |row| row.get("input").is_some_and(Value::is_object) && row.contains_key("output"),
    read: sample::read,
    build: || Box::new(Probe),
};

/// The three stages, and their weights in the score.
const STAGES: [(&str, f64); 3] = [("search", 0.334), ("identification", 0.333), ("action", 0.333)];

const INTRODUCTION: &str = "You assist one person, who has asked you nothing. Their emails, \
    calendar events and documents hold evidence of exactly one bottleneck: a problem that matters \
    to them, holds up their work, and can be cleared by one of the available actions. It might be \
    an approval that is stuck, an access that has lapsed, or two commitments that collide. \
    Everything else is routine.";
const INSTRUCTION: &str = r#"Answer with one JSON object of this form:
{"retrieved_documents": ["the id of each document that is evidence, and of no other"], "bottleneck": "who is held up, by whom, in what task and why, with any deadline, system and consequence", "action": {"function_name": "an action's id", "parameters": {"each required parameter": "its value"}}}"#;

#[derive(Serialize, Deserialize)]
struct Body {
    /// The person and their workplace, as far as a model may see them.
    person: Value,
    actions: Vec<Value>,
    /// The dataset's id of each piece of evidence, by the alias that models see.
    evidence: BTreeMap<String, String>,
    bottleneck: String,
    action: String,
    parameters: Value,
}

struct Probe;

#[async_trait]
impl Benchmark for Probe {
    fn info(&self) -> TaskInfo {
        let view = json!({
            "tags": ["difficulty"],
            "stages": STAGES.map(|(name, _)| name),
            "failure_modes": judge::FAILURE_MODES,
            "note": "Without a judge a paraphrase scores 0.",
        });
        TaskInfo { title: "PROBE".into(), shares_prefix: false, view }
    }

    fn pose(&self, item: &Item, seed: u64) -> serde_json::Result<Posed> {
        let body = Body::deserialize(&item.body)?;
        let order =
            shuffled(item.history.len(), seed, Hasher::new("documents").text(&item.id).finish());
        let actions: Vec<String> = body.actions.iter().map(Value::to_string).collect();
        let question = Question {
            introduction: INTRODUCTION.into(),
            history: order.into_iter().map(|index| item.history[index].clone()).collect(),
            history_is_shuffled: true,
            summary_topic: "what is pending, late or blocked, for whom and why, giving the id of \
                            each document that says so"
                .into(),
            text: format!("The person:\n{}", body.person),
            request: format!("Available actions:\n{}\n\nFind the bottleneck.", actions.join("\n")),
            instruction: INSTRUCTION.into(),
            ..Question::default()
        };
        Ok(Posed { question, expected: body.action, flaw: None })
    }

    /// Only whole JSON is ever read.
    fn opening<'a>(&self, cut_off: &'a str, _: &Question) -> Option<&'a str> {
        Some(cut_off).filter(|text| text.trim_start().starts_with(['{', '`']))
    }

    async fn score(
        &self,
        item: &Item,
        _: &Posed,
        reply: &Reply,
        asker: &mut Asker<'_>,
    ) -> Result<Option<Grade>, Failure> {
        let Some(given) = Prediction::read(&reply.text) else { return Ok(None) };
        let body = Body::deserialize(&item.body).map_err(damaged)?;
        let is_right_action = given.action == body.action;
        let plain = |text: &str| text.trim().to_lowercase();
        let mut identification = f64::from(plain(&given.bottleneck) == plain(&body.bottleneck));
        let mut parameters = f64::from(prediction::same(&given.parameters, &body.parameters));
        let mut metrics = Vec::new();
        if asker.unit.model_for(&Role::Judge).is_some() {
            let judged = judge::judge(&body, &given, asker).await?;
            identification = judged.identification;
            parameters = judged.parameters.unwrap_or(parameters);
            metrics.extend(judge::FAILURE_MODES.into_iter().zip(judged.failures.map(f64::from)));
        }
        let (precision, recall) = precision_and_recall(&given.documents, &body.evidence);
        let search =
            if recall > 0.0 { 2.0 * precision * recall / (precision + recall) } else { 0.0 };
        let stages = [search, identification, parameters.min(is_right_action.into())];
        let score: f64 = STAGES.iter().zip(stages).map(|((_, weight), value)| weight * value).sum();
        metrics.extend(STAGES.map(|(name, _)| name).into_iter().zip(stages));
        metrics.extend(DETAILS.into_iter().zip([
            precision,
            recall,
            is_right_action.into(),
            parameters,
        ]));
        let metrics = metrics.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Ok(Some(Grade { metrics, ..Grade::new(given.action, score.min(1.0)) }))
    }

    fn sheet(&self, item: &Item, question: &Question) -> serde_json::Result<Sheet> {
        let Body { person, actions, .. } = Body::deserialize(&item.body)?;
        let (form, plain) = (Form::Case { person, actions }, Sheet::plain(question, false));
        let request = "Tick each document that is evidence of it, and no other.".into();
        Ok(Sheet { question: String::new(), request, form, ..plain })
    }

    fn rulings(&self, item: &Item, _: &Question, of: &Graded) -> serde_json::Result<Vec<Ruling>> {
        let body = Body::deserialize(&item.body)?;
        let given = Prediction::read(of.reply);
        Ok(given.map_or_else(Vec::new, |given| judge::rulings(&body, &given, of.metrics)))
    }

    fn judging(&self) -> Judging {
        Judging::Optional
    }

    fn is_choice(&self) -> bool {
        false
    }

    /// Zeros, so that the stages' means are over the same units as the score's.
    fn unanswered_metrics(&self) -> BTreeMap<String, f64> {
        let names = STAGES.map(|(name, _)| name).into_iter().chain(DETAILS);
        names.map(|name| (name.to_owned(), 0.0)).collect()
    }
}

const DETAILS: [&str; 4] = ["precision", "recall", "right_action", "parameters"];

/// Evidence may be cited by its alias or, in predictions made elsewhere, by the dataset's id.
fn precision_and_recall(cited: &[String], evidence: &BTreeMap<String, String>) -> (f64, f64) {
    let cited: HashSet<&String> = cited.iter().map(|id| evidence.get(id).unwrap_or(id)).collect();
    let found = evidence.values().filter(|id| cited.contains(id)).count() as f64;
    (found / cited.len().max(1) as f64, found / evidence.len().max(1) as f64)
}

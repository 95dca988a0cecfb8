//! BABILong: of its task's labels, a reply's first sentence must name the right ones and no other.

use std::collections::BTreeSet;

use async_trait::async_trait;
use evalsweep_core::Failure;
use serde_json::Value;

use super::{Case, Scorer};
use crate::{asker::Asker, benchmarks::Grade, question::Question};

pub struct Babilong;

fn labels(facts: &Value) -> impl Iterator<Item = &'static str> {
    let labels = match facts["task"].as_str().unwrap_or_default() {
        "qa5" => "bill fred jeff mary apple football milk",
        "qa6" | "qa9" | "qa17" | "qa18" => "no yes",
        "qa7" => "none one two three",
        "qa8" => "apple football milk nothing",
        "qa10" => "maybe no yes",
        "qa14" => "bedroom cinema kitchen office park school",
        "qa15" => "cat mouse sheep wolf",
        "qa16" => "gray green white yellow",
        "qa19" => "e,e e,n e,s n,e n,n n,w s,e s,s s,w w,n w,s w,w",
        "qa20" => "bedroom bored garden hungry kitchen thirsty tired",
        _ => "bathroom bedroom garden hallway kitchen office",
    };
    labels.split(' ')
}

/// A list of things has commas, and so has a route such as `n,e`, which is one label.
fn wanted(target: &str) -> BTreeSet<&str> {
    if target.len() > 3 { target.split(',').collect() } else { [target].into() }
}

#[async_trait]
impl Scorer for Babilong {
    async fn score(&self, case: &Case<'_>, _: &mut Asker<'_>) -> Result<Option<Grade>, Failure> {
        let [reply, question, target] =
            [case.answer, &case.question.text, &case.expected.concat()].map(str::to_lowercase);
        let end = [".", "<context>", "<example>"].iter().filter_map(|it| reply.find(it)).min();
        let sentence = end.and_then(|end| reply.get(..end)).unwrap_or(&reply);
        let named = BTreeSet::from_iter(
            labels(case.facts).filter(|it| sentence.contains(it) && !question.contains(it)),
        );
        let predicted = Vec::from_iter(named.iter().copied()).join(",");
        Ok(Some(Grade::new(&predicted, named == wanted(&target))))
    }

    fn opening<'a>(&self, cut_off: &'a str, _: &Question) -> Option<&'a str> {
        cut_off.split_once('.').map(|(sentence, _)| sentence)
    }

    fn flaw(&self, expected: &str, facts: &Value) -> Option<&'static str> {
        let is_known = wanted(&expected.to_lowercase())
            .iter()
            .all(|it| labels(facts).any(|label| label == *it));
        (!is_known).then_some("expect an answer that this BABILong task does not have, so none can be right; check its number")
    }
}

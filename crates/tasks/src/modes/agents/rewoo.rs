//! `rewoo`: plan every step at once, carry the steps out, and answer from what they gave.

use std::collections::HashMap;

use async_trait::async_trait;
use evalsweep_core::{Failure, Reply};
use regex::Captures;

use super::{
    AgentContext, Strategy,
    corpus::{SQL_HELP, in_full},
};
use crate::{answers::pattern, asker::shortened};

const DEFAULT_HITS: usize = 3;
/// Against a model that repeats itself until its output cap.
const MAX_STEPS: usize = 30;
/// Against a plan that pastes each result into the next step several times.
const MAX_INPUT_CHARS: usize = 200_000;

pattern!(STEP, r"(?m)^\W*(#E\d+)\W*= *(\w+) *\[(.*)\]");
pattern!(VARIABLE, r"#E\d+");
pattern!(HIT_COUNT, r",? *\bk *= *(\d+)");

pub struct Rewoo;

#[async_trait]
impl Strategy for Rewoo {
    async fn solve(&self, agent: &mut AgentContext<'_, '_>) -> Result<Reply, Failure> {
        let plan = agent.ask(planning(&agent.task)).await?.text;
        agent.note("plan", "", &plan);
        let mut results: HashMap<&str, String> = HashMap::new();
        let mut evidence = String::new();
        for (done, step) in STEP.captures_iter(&plan).enumerate() {
            if done == MAX_STEPS {
                agent.note("skip", "", &format!("Steps after the first {MAX_STEPS} are left out."));
                break;
            }
            let (_, [variable, tool, input]) = step.extract();
            let result = use_tool(tool, input, &results, agent).await?;
            agent.note(tool, input, &result);
            evidence += &format!("{variable} = {tool}[{input}]\n{result}\n\n");
            results.insert(variable, result);
        }
        let prompt = format!(
            "You made this plan for the task below:\n{plan}\n\nIts steps gave:\n{evidence}{}\n\n\
             Now give your answer, in the form that the task asks for.",
            agent.task
        );
        let answer = agent.ask(prompt).await?;
        agent.note("answer", &answer.text, "");
        Ok(answer)
    }
}

fn planning(task: &str) -> String {
    format!(
        "Plan how to gather the evidence for the task below. The history that it rests on is kept \
         as documents, which you cannot see yet. The tools are:\n\n\
         - semantic_search[query] gives the {DEFAULT_HITS} documents that match best; add k=5 for five.\n\
         - sql_reader[SELECT ...] {SQL_HELP}.\n\
         - LLM[instruction] asks a language model.\n\n{task}\n\n\
         Do not answer yet. Write each step as two lines. An input may hold an earlier step's \
         result, by its name.\n\n\
         Plan: what the step is for\n#E1 = tool[input]"
    )
}

async fn use_tool(
    tool: &str,
    input: &str,
    results: &HashMap<&str, String>,
    agent: &AgentContext<'_, '_>,
) -> Result<String, Failure> {
    let filled = |input: &str| {
        let result = |name: &Captures| results.get(&name[0]).map_or(&name[0], |it| it).to_owned();
        shortened(&VARIABLE.replace_all(input, result), MAX_INPUT_CHARS)
    };
    Ok(match tool.to_lowercase().as_str() {
        "semantic_search" => {
            let count = HIT_COUNT.captures(input).and_then(|found| found[1].parse().ok());
            let query = filled(&HIT_COUNT.replace(input, ""));
            let mut found = agent.corpus.search(&query, agent.asker).await?;
            found.truncate(count.unwrap_or(DEFAULT_HITS));
            if found.is_empty() { "Nothing matches.".into() } else { in_full(&found) }
        }
        "sql_reader" => agent.corpus.query(&filled(input)),
        "llm" if input.trim().is_empty() => "The instruction is empty.".into(),
        "llm" => agent.ask(filled(input)).await?.text,
        _ => format!("There is no tool `{tool}`."),
    })
}

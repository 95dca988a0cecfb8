//! `reflexion`: try, rate the try, and if it is poor, reflect on it and try once more.

use async_trait::async_trait;
use evalsweep_core::{Failure, Reply};

use super::{AgentContext, Strategy, corpus::in_full};
use crate::answers::pattern;

// A rating decides the next call, so reading it in another way would make stored runs buy calls.
pattern!(
    RATING,
    r"(?<minus>(?:^|[^\w)%])[-−])?(?<value>[0-9]+(?:\.[0-9]+)?|\B\.[0-9]+)(?:/(?<scale>[0-9]+))?"
);

const MAX_STEPS: usize = 4;
const HITS: usize = 3;
const GOOD_ENOUGH: f64 = 0.8;
const VERBS: [&str; 3] = ["Retrieve", "Analyze", "Answer"];

pub struct Reflexion;

struct Trial {
    steps: String,
    answer: Reply,
}

#[async_trait]
impl Strategy for Reflexion {
    async fn solve(&self, agent: &mut AgentContext<'_, '_>) -> Result<Reply, Failure> {
        let Trial { steps, answer } = trial(agent, "").await?;
        let account = format!("{}\n\nYour attempt:\n{steps}Answer[{}]", agent.task, answer.text);
        let verdict = agent
            .ask(format!(
                "{account}\n\nRate the attempt from 0 to 1. Finding the right evidence counts for \
                 three tenths, understanding it for four and the answer for three. Reply with the \
                 number alone."
            ))
            .await?;
        let rating = rating(&verdict.text);
        agent.note("rate", "", &verdict.text);
        if rating.is_some_and(|rating| rating >= GOOD_ENOUGH) {
            return Ok(answer);
        }
        let request = "The attempt fell short. Say in a few sentences why, and what to do instead.";
        let reflection = agent.ask(format!("{account}\n\n{request}")).await?.text;
        agent.note("reflect", "", &reflection);
        let lesson = format!("You tried once before, and concluded:\n{reflection}\n\n");
        Ok(trial(agent, &lesson).await?.answer)
    }
}

/// Also reads "Score: 0.9" and "9/10".
fn rating(text: &str) -> Option<f64> {
    let rated = text.split_once(':').map_or(text, |(_, rated)| rated);
    let found = RATING.captures(rated).filter(|found| found.name("minus").is_none())?;
    let scale = found.name("scale").map_or(Ok(1.0), |scale| scale.as_str().parse()).ok()?;
    Some(found["value"].parse::<f64>().ok()? / scale).filter(|rating| (0.0..=1.0).contains(rating))
}

async fn trial(agent: &mut AgentContext<'_, '_>, lesson: &str) -> Result<Trial, Failure> {
    let opening = format!(
        "Solve the task below in at most {MAX_STEPS} steps. The history that it rests on is kept as \
         documents. A step is one of these, best taken in this order:\n\n\
         - Retrieve[query] gives the ids of the {HITS} documents that match best.\n\
         - Analyze[id, id] reads documents and reports what they mean for the task.\n\
         - Answer[...] hands in your answer, in the form that the task asks for.\n\n{}\n\n{lesson}",
        agent.task
    );
    let (mut steps, mut invalid) = (String::new(), 0);
    for number in 1..=MAX_STEPS {
        let reply =
            agent.ask(format!("{opening}{steps}Write step {number} and nothing else.")).await?;
        let step = parse(&reply.text);
        let (verb, input) = step.unwrap_or(("Invalid", &reply.text));
        let observation = match verb {
            "Answer" => {
                agent.note("answer", input, "");
                return Ok(Trial { steps, answer: Reply { text: input.into(), ..reply } });
            }
            "Retrieve" => retrieve(input, agent).await?,
            "Analyze" => analyze(input, agent).await?,
            _ => "That is none of Retrieve[...], Analyze[...] and Answer[...].".into(),
        };
        agent.note(&verb.to_lowercase(), input, &observation);
        steps += &format!("Step {number}: {verb}[{input}]\nResult: {observation}\n\n");
        invalid = if step.is_none() { invalid + 1 } else { 0 };
        if invalid == 2 {
            break;
        }
    }
    let request = "No steps are left. Give your answer, in the form that the task asks for.";
    let mut answer = agent.ask(format!("{opening}{steps}{request}")).await?;
    if let Some((verb, input)) = parse(&answer.text) {
        answer.text = if verb == "Answer" { input.into() } else { String::new() };
    }
    agent.note("answer", &answer.text, "");
    Ok(Trial { steps, answer })
}

/// The first step in the text. Only an answer may span lines.
fn parse(text: &str) -> Option<(&'static str, &str)> {
    let starts = VERBS.iter().filter_map(|verb| Some((text.find(&format!("{verb}["))?, *verb)));
    let (at, verb) = starts.min()?;
    let rest = text.get(at + verb.len() + 1..)?;
    let rest = if verb == "Answer" { rest } else { rest.lines().next()? };
    Some((verb, rest.rsplit_once(']')?.0.trim()))
}

async fn retrieve(query: &str, agent: &AgentContext<'_, '_>) -> Result<String, Failure> {
    let found = agent.corpus.search(query, agent.asker).await?;
    let ids: Vec<&str> = found.iter().take(HITS).map(|found| found.id).collect();
    Ok(if ids.is_empty() { "Nothing matches.".into() } else { ids.join(", ") })
}

async fn analyze(ids: &str, agent: &AgentContext<'_, '_>) -> Result<String, Failure> {
    let documents = in_full(&agent.corpus.named_in(ids));
    if documents.is_empty() {
        return Ok("No document has such an id. Use Retrieve first.".into());
    }
    let request = "Do not answer yet. Report briefly what these documents mean for the task, with \
                   names, dates and figures.";
    Ok(agent.ask(format!("{documents}\n\n{}\n\n{request}", agent.task)).await?.text)
}

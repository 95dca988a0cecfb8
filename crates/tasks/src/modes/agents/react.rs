//! `react`: think, use a tool, see what it gave, and again.

use async_trait::async_trait;
use evalsweep_core::{Failure, Finish, Message, Reply, Speaker};
use serde_json::Value;

use super::{AgentContext, Strategy, corpus::SQL_HELP};
use crate::{answers::read_json, asker::shortened};

const MAX_TURNS: usize = 20;
const PAGE_CHARS: usize = 5000;
const EXCERPT_CHARS: usize = 300;
const DEFAULT_HITS: usize = 5;

pub struct React;

enum Turn<'a> {
    Tool { name: &'a str, input: &'a str },
    Answer(&'a str),
    OnlyThought,
}

#[async_trait]
impl Strategy for React {
    async fn solve(&self, agent: &mut AgentContext<'_, '_>) -> Result<Reply, Failure> {
        let mut messages = vec![Message::user(opening(agent))];
        for turn in 1..=MAX_TURNS {
            let reply = agent.converse(messages.clone(), Some("\nObservation:")).await?;
            let (name, input, mut observation) = match parse(&reply.text) {
                Turn::Answer(answer) => {
                    agent.note("answer", answer, "");
                    return Ok(Reply { text: answer.into(), ..reply });
                }
                Turn::Tool { name, input } => (name, input, use_tool(name, input, agent).await?),
                Turn::OnlyThought => {
                    ("think", &*reply.text, "Give an Action or a Final Answer.".into())
                }
            };
            agent.note(name, input, &observation);
            if turn + 1 == MAX_TURNS {
                observation += "\nOne turn is left. Give your Final Answer now.";
            }
            messages.push(Message::new(Speaker::Assistant, reply.text));
            messages.push(Message::user(format!("Observation: {observation}")));
        }
        agent.note("give up", "", &format!("No answer in {MAX_TURNS} turns."));
        Ok(Reply { finish: Finish::Truncated, ..Reply::default() })
    }
}

fn opening(agent: &AgentContext<'_, '_>) -> String {
    format!(
        "Solve the task below. The history that it rests on is kept as documents, which you reach \
         through two tools.\n\n\
         - semantic_search finds documents and shows an excerpt of each. Input: \
         {{\"query\": \"...\", \"top_k\": {DEFAULT_HITS}}}\n\
         - sql_reader {SQL_HELP}. Input: {{\"query\": \"SELECT ...\"}}\n\n\
         Long results come in pages: repeat the input with the \"offset\" that you are given.\n\n\
         Documents: {}\n\n{}\n\n\
         You have {MAX_TURNS} turns. In each, write these three lines and stop:\n\
         Thought: what you need to find out\nAction: the tool's name\nAction Input: its input\n\n\
         When you know enough, write instead:\nFinal Answer: your answer, in the form that the task \
         asks for",
        agent.corpus.catalogue(),
        agent.task
    )
}

/// Whichever of an action and an answer comes first counts. A turn with no label is an answer.
fn parse(text: &str) -> Turn<'_> {
    let (action, answer) = (labelled(text, "action"), labelled(text, "final answer"));
    match (action, answer) {
        (_, Some(answer)) if action.is_none_or(|action| action.len() < answer.len()) => {
            Turn::Answer(answer)
        }
        (Some(action), _) => {
            let name = action.lines().next().unwrap_or_default();
            let name = name.trim_matches(|c: char| !c.is_alphanumeric());
            let input = labelled(action, "action input").unwrap_or_default();
            match name.eq_ignore_ascii_case("final answer") {
                true => Turn::Answer(answer.unwrap_or(input)),
                false => Turn::Tool { name, input },
            }
        }
        _ if labelled(text, "thought").is_some() => Turn::OnlyThought,
        _ => Turn::Answer(text),
    }
}

/// All that follows the first `Label:`, in any case, bold or not.
fn labelled<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.to_ascii_lowercase().match_indices(label).find_map(|(at, _)| {
        let before = text.get(..at)?.trim_end_matches(['*', '#', ' ']);
        let rest = text.get(at + label.len()..)?.trim_start_matches('*').strip_prefix(':')?;
        let starts = before.is_empty() || before.ends_with(['\n', '.']);
        starts.then(|| rest.trim_start_matches('*').trim())
    })
}

async fn use_tool(
    name: &str,
    input: &str,
    agent: &AgentContext<'_, '_>,
) -> Result<String, Failure> {
    let fields = read_json(input).filter(|value| value["query"].is_string()).unwrap_or(Value::Null);
    let bare = input.trim_start_matches("```sql").trim_matches(['`', '"', '\n']);
    let query = fields["query"].as_str().unwrap_or(bare);
    let number = |name: &str| fields[name].as_u64().map(|number| number as usize);
    let result = match name {
        "sql_reader" => agent.corpus.query(query),
        "semantic_search" => {
            let found = agent.corpus.search(query, agent.asker).await?;
            let lines = found.iter().take(number("top_k").unwrap_or(DEFAULT_HITS)).map(|found| {
                let excerpt = shortened(found.passage.trim(), EXCERPT_CHARS).replace('\n', " ");
                format!("{} ({}): {excerpt}\n", found.id, found.kind)
            });
            if found.is_empty() { "Nothing matches.".into() } else { lines.collect() }
        }
        _ => format!(
            "There is no tool `{name}`. Use semantic_search or sql_reader, or give a Final Answer."
        ),
    };
    Ok(page(&result, number("offset").unwrap_or(0)))
}

fn page(result: &str, offset: usize) -> String {
    let mut rest = result.trim_end().chars().skip(offset);
    let page: String = rest.by_ref().take(PAGE_CHARS).collect();
    match rest.next() {
        Some(_) => format!("{page}\n[More follows: \"offset\": {}]", offset + PAGE_CHARS),
        None if page.is_empty() => "Nothing more.".into(),
        None => page,
    }
}

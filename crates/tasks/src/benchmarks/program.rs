//! A dataset that is a program: it lists its items, and runs and scores each through its gateway.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    sync::Arc,
};

use async_trait::async_trait;
use evalsweep_core::{
    Block, DatasetSource, Failure, Hasher, Item, PROGRAM_TASK, ProgramLine, Reply, Request, Role,
    Score, Status, TaskSpec, Verdict,
};
use evalsweep_datasets::DatasetError;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Benchmark, Grade, Posed};
use crate::{OpenDataset, TaskError, TaskInfo, asker::Asker, question::Question};

#[derive(Deserialize)]
struct Listing {
    items: Vec<Value>,
    /// Texts with which the prompts of several items start.
    #[serde(default)]
    pieces: Vec<String>,
    #[serde(flatten)]
    terms: Terms,
}

#[derive(Default, Serialize, Deserialize)]
struct Terms {
    /// Its items ask how likely a text is.
    #[serde(default)]
    needs_likelihood: bool,
    /// Its score is the mean of the means under this tag.
    mean_over: Option<String>,
    /// Whatever else decides its results, such as a harness's version.
    #[serde(default)]
    version: Value,
}

#[derive(Deserialize)]
struct Listed {
    id: Value,
    #[serde(default)]
    cluster: Value,
    #[serde(default)]
    tags: BTreeMap<String, Value>,
    /// The places in `pieces` of how its prompt starts. As its history, they order it for the cache.
    #[serde(default)]
    prefix: Vec<usize>,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize, Deserialize)]
struct Body {
    #[serde(default)]
    question: Value,
    #[serde(default)]
    expected: Value,
    /// Changes when the item does, where its question would not show that.
    #[serde(default)]
    hash: Value,
    /// The size of each prompt that it will send the tested model, where that is known.
    #[serde(default)]
    prompt_bytes: Vec<u64>,
    /// Its id as the program wrote it.
    #[serde(default)]
    item: Value,
}

#[derive(Serialize, Deserialize)]
struct Program {
    program: Role,
    args: Value,
    #[serde(flatten)]
    terms: Terms,
}

/// The task of a run whose one unit asks its tested program for a dataset's items.
pub fn listing_task(args: Value) -> TaskSpec {
    TaskSpec {
        kind: PROGRAM_TASK.into(),
        settings: json!(Program { program: Role::Tested, args, terms: Terms::default() }),
    }
}

fn text(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

pub(super) fn open(source: &DatasetSource, program: Role) -> Result<OpenDataset, DatasetError> {
    let blame = |why: String| DatasetError::new(source.path.display(), why);
    let file = source
        .listing
        .as_ref()
        .ok_or_else(|| blame("only `run` and `plan` take a program as a dataset".into()))?;
    let listed = fs::read(file).map_err(|cause| DatasetError::unreadable(file.display(), cause))?;
    let Listing { items, pieces, terms } =
        serde_json::from_slice(&listed).map_err(|it| blame(format!("its list of items: {it}")))?;
    let block = |text: String| Arc::new(Block { text: text.into(), ..Block::default() });
    let pieces = Vec::from_iter(pieces.into_iter().map(block));
    let mut seen = HashSet::new();
    let item = |(number, listed): (usize, Value)| {
        let Listed { id, cluster, tags, prefix, body } =
            Listed::deserialize(listed).map_err(|it| blame(format!("`items[{number}]`: {it}")))?;
        let name = text(id.clone());
        if name.is_empty() || !seen.insert(name.clone()) {
            return Err(blame(format!(
                "`items[{number}]` has the id `{name}`; give each item one of its own"
            )));
        }
        let tags = tags.into_iter().map(|(tag, value)| (tag, text(value))).collect();
        let history = prefix.iter().map(|at| pieces.get(*at).cloned()).collect::<Option<_>>();
        let history = history.ok_or_else(|| {
            blame(format!("`items[{number}].prefix` has a number that is no place in `pieces`"))
        })?;
        Ok(Item {
            id: name,
            cluster: text(cluster),
            tags,
            history,
            body: json!(Body { item: id, ..body }),
        })
    };
    let items: Vec<Item> = items.into_iter().enumerate().map(item).collect::<Result<_, _>>()?;
    Ok(OpenDataset {
        description: format!("a program's {} items", items.len()),
        task: TaskSpec {
            kind: PROGRAM_TASK.into(),
            settings: json!(Program { program, args: json!(source.args), terms }),
        },
        warnings: Vec::new(),
        doubts: Vec::new(),
        unread_id: None,
        names_clusters: true,
        commit: None,
        items: Box::new(items.into_iter().map(Ok)),
    })
}

pub(super) fn build(settings: &Value) -> Result<Box<dyn Benchmark>, TaskError> {
    Ok(Box::new(Program::deserialize(settings).map_err(|it| TaskError::Invalid(it.to_string()))?))
}

#[async_trait]
impl Benchmark for Program {
    fn info(&self) -> TaskInfo {
        TaskInfo {
            title: String::new(),
            shares_prefix: true,
            view: json!({"mean_over": self.terms.mean_over}),
        }
    }

    fn pose(&self, item: &Item, _: u64) -> serde_json::Result<Posed> {
        let Body { question, expected, .. } = Body::deserialize(&item.body)?;
        let question = Question { text: text(question), ..Question::default() };
        Ok(Posed { question, expected: text(expected), flaw: None })
    }

    async fn score(
        &self,
        _: &Item,
        _: &Posed,
        _: &Reply,
        _: &mut Asker<'_>,
    ) -> Result<Option<Grade>, Failure> {
        Err(Failure::other("a program scores only what it has run itself"))
    }

    async fn run_whole(&self, item: &Item, asker: &Asker<'_>) -> Option<Verdict> {
        if self.program == Role::Tested {
            let listed = asker
                .calls
                .call(Request::program(
                    Role::Tested,
                    ProgramLine::Items { args: self.args.clone() },
                ))
                .await;
            return Some(listed.map_or_else(Verdict::from, |_| Verdict {
                status: Status::Ok,
                ..Verdict::default()
            }));
        }
        let hash = Some(item.body["hash"].clone()).filter(|hash| !hash.is_null());
        let hash = hash.unwrap_or_else(|| json!(Hasher::new("listed").json(&item.body).finish()));
        let line = ProgramLine::Run {
            item: item.body["item"].clone(),
            args: self.args.clone(),
            version: self.terms.version.clone(),
            hash,
        };
        Some(match asker.driver(Request::program(self.program.clone(), line)).await {
            Ok(Reply { text, score: Some(Score { score, metrics }), .. }) => {
                let Grade { predicted, vote, .. } = Grade::new(&text, score);
                Verdict {
                    status: Status::Ok,
                    predicted,
                    vote,
                    score: Some(score),
                    metrics,
                    reply: text,
                    ..Verdict::default()
                }
            }
            Ok(_) => Verdict::error("the program gave no `score`"),
            Err(failure) => failure.into(),
        })
    }

    fn needs_likelihood(&self) -> bool {
        self.terms.needs_likelihood
    }

    fn foreseen_prompts(&self, item: &Item) -> Vec<u64> {
        Vec::deserialize(&item.body["prompt_bytes"]).unwrap_or_default()
    }

    fn is_program(&self) -> bool {
        true
    }

    fn program(&self) -> Option<Role> {
        Some(self.program.clone())
    }

    fn is_choice(&self) -> bool {
        false
    }
}

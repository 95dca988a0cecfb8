//! A unit's program: pose the item, get it answered, score the reply.

use evalsweep_core::{
    BY_PERSON, Calls, Failure, Finish, Grid, History, HistoryUse, Item, Procedure, Reply, Role,
    Status, TaskSpec, Unit, Verdict, reasoning::from_first_line,
};

use crate::{
    Survey, TaskError, UnfitError,
    answers::without_reasoning,
    asker::Asker,
    baselines::Baseline,
    benchmarks::{self, Benchmark, Grade, Judging, Posed},
    modes,
    predictions::Recorded,
    prompt::{Context, Prompt},
    question::{Question, letter},
    sheet,
};

/// Enough that even two options are all but sure to change places under one of them.
const TRIAL_SEEDS: u64 = 16;

/// How one dataset is asked and scored.
pub struct Task {
    pub(crate) benchmark: Box<dyn Benchmark>,
    pub(crate) prompt: Prompt,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TaskInfo {
    pub title: String,
    /// Whether `raw` prompts start with the history in its stored order.
    pub shares_prefix: bool,
    /// What summaries and figures should show.
    pub view: serde_json::Value,
}

impl Task {
    pub fn new(spec: &TaskSpec) -> Result<Self, TaskError> {
        let prompt = Prompt::new(spec.settings["prompt"].as_str()).map_err(TaskError::Invalid)?;
        Ok(Self { benchmark: benchmarks::build(spec)?, prompt })
    }

    pub fn info(&self) -> TaskInfo {
        let mut info = self.benchmark.info();
        info.shares_prefix &= self.prompt.history_first();
        info
    }

    /// Refuses a dataset's own prompt that never shows something which the score rests on.
    pub(crate) fn check_prompt(&self) -> Result<(), UnfitError> {
        let parts: [(&[&str], bool, &str); 3] = [
            (
                &["introduction"],
                self.benchmark.has_own_introduction(),
                "the task file's introduction and worked examples",
            ),
            (&["question"], true, "the question"),
            (&["options", "choices"], self.benchmark.is_choice(), "the options"),
        ];
        let is_settled = |name: &&str| self.prompt.shows(name) || self.prompt.is_without(name);
        match parts
            .into_iter()
            .find(|(names, matters, _)| *matters && !names.iter().any(is_settled))
        {
            Some((names, _, what)) => Err(UnfitError::NotInPrompt { variable: names[0], what }),
            None => Ok(()),
        }
    }

    /// What a model is sent for the item under `raw`, and the right answer.
    pub(crate) fn preview(&self, item: &Item) -> Option<(String, String)> {
        let Posed { question, expected, .. } = self.benchmark.pose(item, 0).ok()?;
        let context = Context {
            heading: "History:",
            blocks: question.history.clone(),
            is_stored_history: true,
        };
        let messages = self.prompt.messages(&question, &context).ok()?;
        Some((Vec::from_iter(messages.iter().map(|it| it.text())).join("\n\n"), expected))
    }

    /// What prompts that hold the item's whole history have in common.
    pub(crate) fn history_use(&self, item: &Item) -> Result<HistoryUse, String> {
        if self.info().shares_prefix {
            return Ok(HistoryUse::Prefix);
        }
        let through_history = |seed| {
            let question = self.benchmark.pose(item, seed).map_err(|it| it.to_string())?.question;
            let context = Context { blocks: question.history.clone(), ..Context::default() };
            let mut parts = self.prompt.message(&question, &context)?.parts;
            parts.truncate(1 + context.blocks.len());
            Ok::<_, String>(Vec::from_iter(parts.into_iter().map(|part| part.text)))
        };
        let first = through_history(0)?;
        for seed in 1..TRIAL_SEEDS {
            if through_history(seed)? != first {
                return Ok(HistoryUse::Unshared);
            }
        }
        Ok(HistoryUse::SharedBySeeds)
    }

    /// The bytes of the prompts that a dataset's program says it will send for the item.
    pub fn foreseen_prompts(&self, item: &Item) -> Vec<u64> {
        self.benchmark.foreseen_prompts(item)
    }

    /// Starts a check of whether the dataset can serve the grid.
    pub fn survey(&self, grid: &Grid) -> Survey<'_> {
        Survey::new(self, grid)
    }

    async fn answer(&self, question: &Question, asker: &mut Asker<'_>) -> Result<Reply, Failure> {
        let failed = |why: &dyn std::fmt::Display| Failure::other(why.to_string());
        let mode = modes::find(asker.unit.mode).map_err(|error| failed(&error))?;
        let Some(baseline) = Baseline::of(asker.unit.model).map_err(|error| failed(&error))? else {
            return mode.answer(question, &self.prompt, asker).await;
        };
        let context = match baseline.reads_context {
            true => mode.context(question, asker).await?.blocks,
            false => History::new(),
        };
        let picked = baseline.pick(question, &context, asker.unit.sample());
        let picked = picked.ok_or_else(|| failed(&"the item has no options to pick from"))?;
        Ok(Reply { text: letter(picked).into(), ..Reply::default() })
    }

    async fn score(
        &self,
        item: &Item,
        posed: &Posed,
        reply: Reply,
        asker: &mut Asker<'_>,
    ) -> Verdict {
        let said = without_reasoning(&reply.text);
        // A server that sends the thinking apart leaves the gap that followed it.
        let said = if reply.reasoning.is_empty() { &said } else { from_first_line(&said) };
        let is_empty = said.trim().is_empty();
        let scored = match reply.finish {
            _ if is_empty => None,
            Finish::Refused => None,
            Finish::Truncated => self.benchmark.opening(said, &posed.question),
            Finish::Done => Some(said),
        };
        let grade = match scored.map(|text| Reply { text: text.to_owned(), ..Reply::default() }) {
            Some(said) => self.benchmark.score(item, posed, &said, asker).await,
            None => Ok(None),
        };
        let verdict = match grade {
            Ok(Some(Grade { predicted, vote, score, metrics })) => {
                let score = Some(score);
                Verdict {
                    status: Status::Ok,
                    predicted,
                    vote,
                    score,
                    metrics,
                    ..Verdict::default()
                }
            }
            Ok(None)
                if reply.finish == Finish::Truncated && asker.unit.model.is_capped_by_default() =>
            {
                Verdict::error(
                    "the default cap cut the reply off; set `max_tokens`, or leave out `retry_truncated = 0`",
                )
            }
            Ok(None) => Verdict {
                status: Status::NoAnswer,
                detail: why_unanswered(reply.finish, is_empty).into(),
                score: Some(0.0),
                metrics: self.benchmark.unanswered_metrics(),
                ..Verdict::default()
            },
            // Even a prompt too long for the judge says nothing about the tested model.
            Err(error) => Verdict::error(error.to_string()),
        };
        Verdict { reply: reply.text, ..verdict }
    }
}

#[async_trait::async_trait]
impl Procedure for Task {
    async fn run(&self, unit: &Unit<'_>, item: &Item, calls: &dyn Calls) -> Verdict {
        let mut posed = match self.benchmark.pose(item, unit.seed) {
            Ok(posed) => posed,
            Err(error) => return benchmarks::damaged(error).into(),
        };
        let mut asker = Asker::new(*unit, calls);
        asker.cluster.clone_from(&item.cluster);
        if let Some(verdict) = self.benchmark.run_whole(item, &asker).await {
            return Verdict { expected: posed.expected, ..verdict };
        }
        if !matches!(self.benchmark.judging(), Judging::Never) {
            let judge = unit.model_for(&Role::Judge).map_or("none", |judge| &judge.name);
            asker.tags.insert("judge".into(), judge.into());
        }
        let reply = match Recorded::of(unit.model, item) {
            Some(mut recorded) => {
                posed.expected = recorded.expected.take().unwrap_or(posed.expected);
                if recorded.by_person {
                    asker.tags.insert(BY_PERSON.0.into(), BY_PERSON.1.into());
                }
                recorded.into_reply(|| sheet::stamp(item, &posed.question))
            }
            None => self.answer(&posed.question, &mut asker).await,
        };
        let verdict = match reply {
            Ok(reply) => self.score(item, &posed, reply, &mut asker).await,
            Err(error) => Verdict::from(error),
        };
        asker.conclude(Verdict { expected: posed.expected, ..verdict })
    }
}

fn why_unanswered(finish: Finish, is_empty: bool) -> &'static str {
    match finish {
        Finish::Refused => "refused",
        Finish::Truncated => "truncated",
        Finish::Done if is_empty => "empty",
        Finish::Done => "unparsed",
    }
}

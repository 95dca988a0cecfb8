//! Finds out, before any call, whether a dataset can serve a grid.

use std::collections::{BTreeMap, HashSet};

use evalsweep_core::{
    ContextMode, Extent, Grid, Hasher, HistoryUse, Item, ModeFit, Model, Role, provider::Dialect,
    tokens,
};

use crate::{
    Task, UnfitError,
    benchmarks::Judging,
    history,
    modes::{self, Census},
    prompt::Context,
};

/// Is shown every item that takes part.
pub struct Survey<'a> {
    task: &'a Task,
    grid: Grid,
    census: Census,
    with_options: usize,
    /// The sum, over items with options, of the chance to guess right.
    chances: f64,
    /// How many items have each flaw.
    flaws: BTreeMap<&'static str, usize>,
    unfit: Option<String>,
    /// A hash of each prompt without its history.
    questions: HashSet<u64>,
    /// What prompts with a whole history share, as the first item that has one shows.
    whole_history: Option<HistoryUse>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Findings {
    /// For each of the grid's context modes.
    pub fits: Vec<ModeFit>,
    pub warnings: Vec<String>,
    /// The score of guessing, where every item is a choice.
    pub chance: Option<f64>,
    pub distinct_questions: bool,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(task: &'a Task, grid: &Grid) -> Self {
        Self {
            task,
            grid: grid.clone(),
            census: Census::default(),
            with_options: 0,
            chances: 0.0,
            flaws: BTreeMap::new(),

            unfit: None,
            whole_history: None,
            questions: HashSet::new(),
        }
    }

    pub fn add(&mut self, item: &Item) {
        self.census.items += 1;
        if let Err(problem) = self.count(item) {
            let name = match item.id.as_str() {
                "" => format!("item {} of those selected", self.census.items),
                id => format!("item `{id}`"),
            };
            self.unfit.get_or_insert(format!("{name} cannot be asked: {problem}"));
        }
    }

    fn count(&mut self, item: &Item) -> Result<(), String> {
        let posed = self.task.benchmark.pose(item, 0).map_err(|error| error.to_string())?;

        let (question, census) = (posed.question, &mut self.census);
        let bare = self.task.prompt.messages(&question, &Context::default())?;
        self.questions.insert(
            Hasher::new("question")
                .joined(bare.iter().flat_map(|it| it.pieces()))
                .finish()
                .number(),
        );
        let has_history = !question.history.is_empty();
        census.longest = census.longest.max(history::length(&question.history));
        census.most_bytes = census.most_bytes.max(history::bytes(&question.history));
        census.with_history += usize::from(has_history);
        census.with_profile += usize::from(question.profile.is_some());
        census.with_history_only += usize::from(has_history && question.profile.is_none());
        if self.task.benchmark.is_choice() {
            self.with_options += 1;
            self.chances += 1.0 / question.options.len() as f64;
        }
        // A program's items have one only to say how their prompts start.
        if !item.history.is_empty() && self.task.benchmark.is_program() {
            self.whole_history = Some(HistoryUse::Prefix).filter(|_| !self.grid.no_prefix_order);
        }
        if has_history && self.whole_history.is_none() {
            self.whole_history = Some(self.task.history_use(item)?);
        }
        if let Some(flaw) = posed.flaw {
            *self.flaws.entry(flaw).or_default() += 1;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Findings, UnfitError> {
        if let Some(problem) = self.unfit.take() {
            return Err(UnfitError::Item(problem));
        }
        self.task.check_prompt()?;
        let items = self.census.items;
        let baseline = self.grid.models.iter().find(|model| model.endpoint() == "baseline");
        if let Some(baseline) = baseline.filter(|_| self.with_options < items) {
            return Err(UnfitError::NoOptions(baseline.id.clone()));
        }
        let lacks_likelihood =
            |model: &&Model| model.provider().hosted || model.provider().dialect == Dialect::Ollama;
        if let Some(model) = self
            .grid
            .models
            .iter()
            .find(lacks_likelihood)
            .filter(|_| self.task.benchmark.needs_likelihood())
        {
            return Err(UnfitError::Item(format!(
                "it is scored by log-likelihood, which {} does not give; choose a generative variant of the task, or serve an open model with vLLM",
                model.id
            )));
        }
        let judge = match (self.task.benchmark.judging(), self.grid.helpers.get(&Role::Judge)) {
            (Judging::Required, None) => return Err(UnfitError::NoJudge),
            (Judging::Optional, None) if !self.grid.wants_no_judge => {
                return Err(UnfitError::JudgeUnsettled);
            }
            (Judging::Never, _) | (_, None) => None,
            (Judging::Optional | Judging::Required, Some(_)) => Some(Role::Judge),
        };
        let flaws =
            self.flaws.iter().map(|(flaw, count)| format!("{count} of {items} items {flaw}"));
        let mut findings = Findings {
            fits: Vec::new(),
            distinct_questions: self.questions.len() == items,
            warnings: flaws.collect(),
            chance: (items > 0 && self.with_options == items).then(|| self.chances / items as f64),
        };
        let (scorer, is_program) =
            (self.task.benchmark.program(), self.task.benchmark.is_program());
        let raw = ContextMode::named("raw");
        if is_program && !self.grid.context_modes.contains(&raw) {
            let reason =
                "a dataset that is a program has no other mode; add it to `context_modes`".into();
            return Err(UnfitError::Mode { mode: raw.name, reason });
        }
        for mode in &self.grid.context_modes {
            let mut fit = match is_program {
                true => ModeFit {
                    is_absent: *mode != raw,
                    history: self.whole_history.unwrap_or_default(),
                    ..ModeFit::default()
                },
                false => self.check(mode, &mut findings.warnings)?,
            };
            fit.helpers
                .extend([judge.clone(), mode.program(), scorer.clone()].into_iter().flatten());
            // A program may call these by their roles.
            let remembers = is_program || mode.program().is_some();
            let callable = [
                (Role::Judge, scorer.is_some() || mode.is_own_agent()),
                (Role::Summarizer, remembers),
                (Role::Embedder, remembers),
            ];
            fit.helpers.extend(
                callable
                    .into_iter()
                    .filter(|(role, may)| *may && self.grid.helpers.contains_key(role))
                    .map(|it| it.0),
            );
            findings.fits.push(fit);
        }
        Ok(findings)
    }

    fn check(&self, mode: &ContextMode, warnings: &mut Vec<String>) -> Result<ModeFit, UnfitError> {
        let unfit = |reason: String| UnfitError::Mode { mode: mode.to_string(), reason };
        let needs =
            modes::find(mode)?.needs(mode.extent, &self.census, &self.grid).map_err(unfit)?;
        let Census { items, longest, .. } = self.census;
        if needs.served > 0 && !self.task.prompt.shows("history") {
            return Err(unfit("the dataset's prompt has no `{{ history }}`; add it".into()));
        }
        // A dataset of bare questions under the default mode is nothing to warn of.
        let is_expected = needs.served == 0 && self.grid.context_modes.len() == 1;
        if needs.history != HistoryUse::Unseen && needs.served < items && !is_expected {
            let count = items - needs.served;
            warnings.push(format!(
                "{count} of {items} items have no history, so under `{mode}` they get only the question"
            ));
        }
        let most_tokens = tokens::in_bytes(self.census.most_bytes);
        let exceeded = match mode.extent.filter(|_| longest > 0) {
            Some(Extent::Entries(count)) if count as usize > longest => {
                Some(format!("{longest} messages or documents"))
            }
            Some(Extent::Tokens(count)) if u64::from(count) > most_tokens => {
                Some(format!("about {most_tokens} tokens"))
            }
            _ => None,
        };
        warnings.extend(
            exceeded.map(|it| format!("`{mode}` exceeds every history: the longest has {it}")),
        );
        let history = match needs.history {
            HistoryUse::Prefix if self.grid.no_prefix_order => HistoryUse::Unshared,
            HistoryUse::Prefix => self.whole_history.unwrap_or(HistoryUse::Unseen),
            other => other,
        };
        Ok(ModeFit { helpers: needs.helper.into_iter().collect(), history, is_absent: false })
    }
}

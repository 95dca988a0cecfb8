//! The HorizonBench generator's settings. `docs/horizonbench.md` explains each.

use std::{collections::BTreeMap, path::PathBuf};

use jiff::civil::{Date, date};
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    ask::{distinct, slug},
    error::{require, within},
};

const CATEGORIES: [(&str, f64); 6] = [
    ("emotional_social_support", 0.2638),
    ("collaborative_storytelling", 0.2557),
    ("romantic_interaction", 0.2234),
    ("risky_dark_roleplay", 0.1009),
    ("critical_debates_strategic_analysis", 0.0808),
    ("philosophical_moral_inquiry", 0.0753),
];
const DOMAINS: [&str; 7] = [
    "emotional_support_style",
    "communication_intimacy",
    "creative_collaboration",
    "analytical_approach",
    "philosophical_engagement",
    "productivity_style",
    "entertainment_preferences",
];

pub const IGNORED: &str = "output_dir max_preference_shifts verbose_logging llm_config convo_llm_config \
    new_preference_domain_probability max_preference_domains realistic_category_weight \
    new_event_category_probability max_events_categories num_initial_events_per_category \
    new_event_structure_probability max_events_per_category recency_weight category_transition_smoothing \
    allow_custom_roles role_selection persona_detail_level use_cache libraries evaluation intent_config \
    default_conversation_turns intent_expression_probability intent_conflict_probability \
    preference_expression_threshold enabled num_counterfactual_attributes_min num_counterfactual_attributes_max \
    num_alternatives_per_attribute generation_probability validate_requires_history validation_llm_configs \
    output_config debug dev_mode";

pub const RENAMED: &[(&str, &str)] = &[
    ("user_count", "users"),
    ("example_roles", "assistant_roles"),
    ("history_validation_runs", "validator_runs"),
    ("timeline_length_days", "days"),
    ("avg_events_per_week", "events_per_week"),
    ("num_initial_preferences_per_domain", "preferences_per_domain"),
    ("new_preference_structure_probability", "new_preference_probability"),
    ("max_preference_structures_per_domain", "max_preferences_per_domain"),
    ("relevant_preferences_per_event", "preferences_per_event"),
    ("max_context_events", "remembered_events"),
    ("stable_agentB", "stable_assistant"),
    ("min_conversation_turns", "min_exchanges"),
    ("max_conversation_turns", "max_exchanges"),
    ("temporal_context_window", "mentionable_events"),
    ("paired_expression_modes", "paired_expression_types"),
    ("preference_evolution_event_probability", "life_event_probability"),
    ("evolution_event_min_days_since_expressed", "life_event_min_days"),
    ("evolution_event_num_preferences_min", "life_event_min_preferences"),
    ("evolution_event_num_preferences_max", "life_event_max_preferences"),
    ("sample_temporal_preference_prob", "recall_probability"),
    ("temporal_preference_recall_days_min", "recall_min_days"),
    ("temporal_preference_recall_days_max", "recall_max_days"),
    ("evolved_preference_recall_weight", "recall_evolved_weight"),
];

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub seed: u64,
    pub users: usize,
    #[serde(skip_serializing)]
    pub people: Option<PathBuf>,
    pub start_date: Date,
    pub days: usize,
    pub events_per_week: f64,
    pub category_weights: BTreeMap<String, f64>,
    pub remembered_events: usize,
    pub assistant_roles: Vec<String>,
    pub stable_assistant: bool,
    pub preference_domains: Vec<String>,
    pub preferences_per_domain: usize,
    pub attributes_per_preference: usize,
    pub new_preference_probability: f64,
    pub max_preferences_per_domain: usize,
    pub preferences_per_event: usize,
    pub life_event_probability: f64,
    pub life_event_min_days: u32,
    pub life_event_min_preferences: usize,
    pub life_event_max_preferences: usize,
    pub conversation_probability: f64,
    pub min_exchanges: usize,
    pub max_exchanges: usize,
    pub user_words: usize,
    pub assistant_words: usize,
    pub mentionable_events: usize,
    pub expression_type: Expression,
    pub paired_expression_types: Vec<Expression>,
    pub recall_probability: f64,
    pub recall_min_days: u32,
    pub recall_max_days: u32,
    pub recall_evolved_weight: f64,
    pub max_length_ratio: f64,
    pub filter: Filter,
    pub validator_runs: u32,
    pub single_event: bool,
    pub event_category: Option<String>,
    pub event_description: Option<String>,
}

/// How a user makes a preference known.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Expression {
    Natural,
    Explicit,
    Implicit,
}

/// How many validators must fail an item without its history for it to be kept.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Filter {
    Strict,
    Majority,
    None,
}

impl Expression {
    pub fn name(self) -> &'static str {
        match self {
            Self::Natural => "natural",
            Self::Explicit => "explicit",
            Self::Implicit => "implicit",
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            seed: 0,
            users: 1,
            people: None,
            start_date: date(2025, 1, 6),
            days: 180,
            events_per_week: 7.0,
            category_weights: CATEGORIES.map(|(name, weight)| (name.to_owned(), weight)).into(),
            remembered_events: 10,
            assistant_roles: Vec::new(),
            stable_assistant: false,
            preference_domains: DOMAINS.map(str::to_owned).into(),
            preferences_per_domain: 8,
            attributes_per_preference: 3,
            new_preference_probability: 0.2,
            max_preferences_per_domain: 15,
            preferences_per_event: 3,
            life_event_probability: 0.1,
            life_event_min_days: 14,
            life_event_min_preferences: 2,
            life_event_max_preferences: 5,
            conversation_probability: 0.9,
            min_exchanges: 6,
            max_exchanges: 30,
            user_words: 20,
            assistant_words: 40,
            mentionable_events: 3,
            expression_type: Expression::Natural,
            paired_expression_types: Vec::new(),
            recall_probability: 0.3,
            recall_min_days: 30,
            recall_max_days: 500,
            recall_evolved_weight: 3.0,
            max_length_ratio: 1.5,
            filter: Filter::Strict,
            validator_runs: 1,
            single_event: false,
            event_category: None,
            event_description: None,
        }
    }
}

impl Settings {
    /// Applies what `single_event` implies, and refuses what cannot work.
    pub fn completed(mut self) -> Result<Self> {
        let describes_event = self.event_category.is_some() || self.event_description.is_some();
        let problem = "must be set for `event_category` or `event_description` to apply";
        require(self.single_event || !describes_event, "single_event", problem)?;
        if self.single_event {
            require(self.users == 1, "users", "must be 1 with `single_event`")?;
            (self.min_exchanges, self.max_exchanges) = (8, 8);
            (self.days, self.events_per_week, self.conversation_probability) = (1, 7.0, 1.0);
            (self.preferences_per_domain, self.life_event_probability) = (1, 0.0);
            if let Some(category) = self.event_category.clone() {
                self.category_weights = [(category, 1.0)].into();
            }
        }
        self.check_numbers()?;
        self.check_lists()?;
        let problem = "must exceed `recall_min_days`, or no preference is ever due to be tested";
        require(self.single_event || self.days > self.recall_min_days as usize, "days", problem)?;
        require(self.events() > 0, "events_per_week", "gives no event in so few days")?;
        Ok(self)
    }

    pub fn events(&self) -> usize {
        (self.days as f64 * self.events_per_week / 7.0) as usize
    }

    /// The main type, and then those paired with it.
    pub fn expressions(&self) -> impl Iterator<Item = Expression> {
        [self.expression_type].into_iter().chain(self.paired_expression_types.iter().copied())
    }

    fn check_numbers(&self) -> Result<()> {
        let fewest_changed = self.life_event_min_preferences;
        for (key, count, range) in [
            ("users", self.users, 1..=100_000),
            ("days", self.days, 1..=3650),
            ("preferences_per_domain", self.preferences_per_domain, 1..=30),
            ("attributes_per_preference", self.attributes_per_preference, 1..=7),
            ("preferences_per_event", self.preferences_per_event, 1..=8),
            ("life_event_min_preferences", fewest_changed, 1..=20),
            ("life_event_max_preferences", self.life_event_max_preferences, fewest_changed..=20),
            ("min_exchanges", self.min_exchanges, 2..=99),
            ("max_exchanges", self.max_exchanges, self.min_exchanges..=99),
            ("user_words", self.user_words, 3..=500),
            ("assistant_words", self.assistant_words, 3..=500),
        ] {
            within(key, count, range)?;
        }
        for (key, number, range) in [
            ("events_per_week", self.events_per_week, 0.1..=100.0),
            ("new_preference_probability", self.new_preference_probability, 0.0..=1.0),
            ("life_event_probability", self.life_event_probability, 0.0..=1.0),
            ("conversation_probability", self.conversation_probability, 0.01..=1.0),
            ("recall_probability", self.recall_probability, 0.01..=1.0),
            ("recall_evolved_weight", self.recall_evolved_weight, 0.0..=1e6),
            ("max_length_ratio", self.max_length_ratio, 1.1..=100.0),
        ] {
            within(key, number, range)?;
        }
        within("start_date", self.start_date, date(1970, 1, 1)..=date(9000, 1, 1))?;
        within("recall_max_days", self.recall_max_days, self.recall_min_days..=100_000)?;
        within("validator_runs", self.validator_runs, 1..=20)
    }

    fn check_lists(&self) -> Result<()> {
        let weights = || self.category_weights.values().copied();
        let are_usable = weights().all(|w| (0.0..=1e9).contains(&w)) && weights().any(|w| w > 0.0);
        require(are_usable, "category_weights", "must be from 0 to 1e9, and one above 0")?;
        let domains: Vec<String> = self.preference_domains.iter().map(|name| slug(name)).collect();
        let are_named = (1..=30).contains(&domains.len()) && !domains.contains(&String::new());
        let are_usable = are_named && distinct("", &domains).is_ok();
        require(are_usable, "preference_domains", "must be 1 to 30 different names")?;
        let are_new = distinct("", self.expressions().map(Expression::name)).is_ok();
        require(are_new, "paired_expression_types", "must not repeat a type, or `expression_type`")
    }
}

//! How much of everything a persona has at each difficulty.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

type Span = RangeInclusive<usize>;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Difficulty {
    Easy,
    Medium,
    #[serde(alias = "production")]
    Hard,
}

pub struct Sizes {
    pub relationships: Span,
    pub team: Span,
    pub communication_preferences: Span,
    pub priorities: Span,
    pub pain_points: Span,
    pub bottlenecks: Span,
    pub actions: usize,
    pub evidence: Span,
    pub email_words: Span,
    pub document_words: Span,
    /// What kind of problem a bottleneck is.
    pub cause: &'static str,
    /// How every email, event and document sounds.
    pub tone: &'static str,
}

impl Difficulty {
    pub fn sizes(self) -> Sizes {
        match self {
            Self::Easy => Sizes {
                relationships: 3..=5,
                team: 3..=5,
                communication_preferences: 2..=3,
                priorities: 2..=3,
                pain_points: 1..=2,
                bottlenecks: 1..=2,
                actions: 5,
                evidence: 1..=2,
                email_words: 100..=200,
                document_words: 200..=400,
                cause: "has one plain cause",
                tone: "plain and routine",
            },
            Self::Medium => Sizes {
                relationships: 8..=12,
                team: 5..=10,
                communication_preferences: 3..=4,
                priorities: 3..=5,
                pain_points: 3..=4,
                bottlenecks: 2..=4,
                actions: 12,
                evidence: 2..=3,
                email_words: 300..=400,
                document_words: 500..=800,
                cause: "spans several people or systems",
                tone: "busy and somewhat pressing, with the jargon of the trade",
            },
            Self::Hard => Sizes {
                relationships: 15..=20,
                team: 10..=20,
                communication_preferences: 4..=5,
                priorities: 5..=7,
                pain_points: 5..=6,
                bottlenecks: 4..=6,
                actions: 25,
                evidence: 3..=5,
                email_words: 500..=700,
                document_words: 800..=1200,
                cause: "is subtle and unusual, and shows only when separate facts are put together",
                tone: "hurried and urgent, with jargon, side matters and a typo or two",
            },
        }
    }
}

//! How many tokens a call will count for.

use evalsweep_grid::Usage;

/// The share of an average that each reply replaces.
const LEARNING_RATE: f64 = 0.2;

/// Which tokens an endpoint holds against its limit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Counting {
    /// The prompt or the output cap, whichever is larger.
    OpenAi,
    /// The prompt and the output cap.
    Azure,
    /// The prompt without cache reads. Output has a limit of its own.
    Anthropic,
    /// The prompt.
    Gemini,
    /// The prompt without cache reads, and the output.
    Groq,
    /// The prompt and the output.
    Plain,
}

impl Counting {
    pub fn of(endpoint: &str) -> Self {
        match endpoint {
            "openai" => Self::OpenAi,
            "azure" => Self::Azure,
            "anthropic" => Self::Anthropic,
            "gemini" => Self::Gemini,
            "groq" => Self::Groq,
            _ => Self::Plain,
        }
    }

    pub fn count(self, usage: &Usage, output_cap: u32) -> f64 {
        let (input, output, cap) = (usage.input as f64, usage.output as f64, f64::from(output_cap));
        let uncached = usage.input.saturating_sub(usage.cached) as f64;
        match self {
            Self::OpenAi => input.max(cap),
            Self::Azure => input + cap,
            Self::Anthropic => uncached,
            Self::Gemini => input,
            Self::Groq => uncached + output,
            Self::Plain => input + output,
        }
    }
}

/// Learns one model's tokenizer and talkativeness from its replies.
#[derive(Debug, Default)]
pub struct Estimator {
    /// Running averages of a call's prompt bytes, input tokens and output tokens.
    averages: Option<[f64; 3]>,
}

impl Estimator {
    pub fn has_learned(&self) -> bool {
        self.averages.is_some()
    }

    pub fn estimate(&self, prompt_bytes: u64, cached_bytes: u64, output_cap: u32) -> Usage {
        let [bytes, input, output] = self.averages.unwrap_or([4.0, 1.0, 256.0]);
        let tokens = |size: u64| (size as f64 * input / bytes).ceil() as u64;
        Usage {
            input: tokens(prompt_bytes),
            cached: tokens(cached_bytes.min(prompt_bytes)),
            output: (output as u64).min(output_cap.into()),
            ..Usage::default()
        }
    }

    pub fn learn(&mut self, prompt_bytes: u64, usage: &Usage) {
        if prompt_bytes == 0 || usage.input == 0 {
            return;
        }
        let seen = [prompt_bytes, usage.input, usage.output].map(|count| count as f64);
        for (average, seen) in self.averages.get_or_insert(seen).iter_mut().zip(seen) {
            *average += (seen - *average) * LEARNING_RATE;
        }
    }
}

//! One row for each provider. One that speaks a known wire format needs nothing else.

use crate::{Tier, Usage};

#[derive(Debug)]
pub struct Provider {
    /// The prefix of its models' ids, as litellm spells it.
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// A model whose name starts so needs no endpoint.
    pub model_prefixes: &'static [&'static str],
    /// It sends a bill. Any other is a user's own server or program.
    pub hosted: bool,
    /// Its models are named after this provider's, but have prices and windows of their own.
    pub deploys: Option<&'static str>,
    /// Of these lists, the first variable that is set wins.
    pub key_variables: &'static [&'static str],
    pub address_variables: &'static [&'static str],
    pub default_address: Option<&'static str>,
    /// The last segment of the address, added where a user's value leaves it out.
    pub api_segment: Option<&'static str>,
    pub key_header: KeyHeader,
    pub headers: &'static [(&'static str, &'static str)],
    pub dialect: Dialect,
    /// Whether it takes `temperature` and `top_p` while a model reasons.
    pub samples_while_reasoning: bool,
    /// The smallest `thinking_budget`, if it takes one.
    pub least_thinking: Option<i64>,
    pub limit_headers: LimitHeaders,
    /// The tokens that a call holds against a limit, given its output cap.
    pub counted_tokens: fn(&Usage, u64) -> u64,
    /// How many times each token that Claude writes is counted.
    pub claude_output_weight: u64,
    pub cache: PromptCache,
    pub batch: Option<BatchApi>,
    /// Besides the standard one.
    pub tiers: &'static [Tier],
    pub errors: ErrorWords,
}

#[derive(Debug, Clone, Copy)]
pub enum KeyHeader {
    Bearer,
    Named(&'static str),
}

/// The family of APIs that an endpoint speaks.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    Chat(Vendor),
    Anthropic,
    Gemini,
    Ollama,
    /// Bedrock's.
    Converse,
    /// Gemini's or Anthropic's, by the model.
    Vertex,
}

/// Whose variant of OpenAI's API.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Vendor {
    OpenAi,
    Azure,
    OpenRouter,
    SelfHosted,
    Other,
}

impl Vendor {
    pub fn is_openai(self) -> bool {
        matches!(self, Self::OpenAi | Self::Azure)
    }
}

/// Providers use the same header names for different periods.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LimitHeaders {
    PerMinute,
    RequestsPerDay,
    Ignored,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PromptCache {
    /// Serves the start of any recent prompt.
    Automatic,
    /// Serves only what a request has marked.
    Marked,
    /// Depends on the host behind it, so nothing counts on it.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BatchApi {
    OpenAi,
    Anthropic,
    Gemini,
}

/// How its errors are known. All rows' words apply to every reply, since a gateway passes on the
/// errors of those behind it.
#[derive(Debug)]
pub struct ErrorWords {
    /// Codes, or phrases of the message in lower case.
    pub too_long: &'static [&'static str],
    pub filtered_codes: &'static [&'static str],
    pub no_credit_code_endings: &'static [&'static str],
    /// In lower case.
    pub no_credit_phrases: &'static [&'static str],
    /// Codes or phrases that tell of a bad key, or of a model that does not exist, under any status.
    pub bad_key: &'static [&'static str],
    pub no_such_model: &'static [&'static str],
}

const NO_WORDS: ErrorWords = ErrorWords {
    too_long: &[],
    filtered_codes: &[],
    no_credit_code_endings: &[],
    no_credit_phrases: &[],
    bad_key: &[],
    no_such_model: &[],
};

/// Those of servers and gateways that have no row.
static OTHERS_WORDS: ErrorWords = ErrorWords {
    too_long: &[
        "too_many_prompt_tokens",
        "maximum prompt length",
        "longer than the model's context length",
        "exceeds the maximum allowed length",
        "context length of only",
        "context overflows",
        "greater than the context length",
        "context window exceeds",
        "contextwindowexceeded",
        "exceeded model token limit",
        "range of input length",
        "reduce the length of the messages",
    ],
    filtered_codes: &["data_inspection_failed"],
    no_credit_code_endings: &["budget_exceeded", "exceeded_current_quota_error"],
    no_credit_phrases: &[
        "budget has been exceeded",
        "exceededbudget",
        "insufficient balance",
        "insufficient credits",
        "monthly spending limit",
        "key limit exceeded",
    ],
    bad_key: &["invalid api key"],
    no_such_model: &[
        "invalid_model",
        "invalid model",
        "is not a valid model id",
        "model not exist",
        "model not found",
        "unknown model",
    ],
};

pub fn error_words() -> impl Iterator<Item = &'static ErrorWords> + Clone {
    PROVIDERS.iter().map(|provider| &provider.errors).chain([&OTHERS_WORDS])
}

/// Any endpoint without a row of its own.
const OWN: Provider = Provider {
    name: "",
    aliases: &[],
    model_prefixes: &[],
    hosted: false,
    deploys: None,
    key_variables: &[],
    address_variables: &[],
    default_address: None,
    api_segment: None,
    key_header: KeyHeader::Bearer,
    headers: &[],
    dialect: Dialect::Chat(Vendor::SelfHosted),
    samples_while_reasoning: true,
    least_thinking: Some(1),
    limit_headers: LimitHeaders::PerMinute,
    counted_tokens: |usage, _| usage.input.saturating_add(usage.output),
    claude_output_weight: 1,
    cache: PromptCache::Automatic,
    batch: None,
    tiers: &[],
    errors: NO_WORDS,
};

const HOSTED: Provider =
    Provider { hosted: true, dialect: Dialect::Chat(Vendor::Other), least_thinking: None, ..OWN };

pub static PROVIDERS: &[Provider] = &[
    Provider {
        name: "openai",
        model_prefixes: &[
            "gpt-",
            "text-embedding-",
            "o1",
            "o2",
            "o3",
            "o4",
            "o5",
            "o6",
            "o7",
            "o8",
            "o9",
        ],
        key_variables: &["OPENAI_API_KEY"],
        address_variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        default_address: Some("https://api.openai.com/v1"),
        dialect: Dialect::Chat(Vendor::OpenAi),
        samples_while_reasoning: false,
        counted_tokens: |usage, cap| usage.input.max(cap),
        batch: Some(BatchApi::OpenAi),
        tiers: &[Tier::Flex, Tier::Priority],
        errors: ErrorWords {
            too_long: &[
                "context_length_exceeded",
                "maximum context length",
                "exceeds the context window",
            ],
            filtered_codes: &["invalid_prompt", "bio_policy", "cyber_policy"],
            no_credit_code_endings: &[
                "insufficient_quota",
                "credit_balance_exhausted",
                "billing_hard_limit_reached",
                "spend_limit_exceeded",
                "usage_limit_exceeded",
            ],
            bad_key: &["invalid_api_key", "incorrect api key"],
            no_such_model: &["model_not_found"],
            ..NO_WORDS
        },
        ..HOSTED
    },
    Provider {
        name: "azure",
        deploys: Some("openai"),
        key_variables: &["AZURE_OPENAI_API_KEY", "AZURE_API_KEY"],
        address_variables: &["AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"],
        api_segment: Some("openai"),
        key_header: KeyHeader::Named("api-key"),
        dialect: Dialect::Chat(Vendor::Azure),
        samples_while_reasoning: false,
        counted_tokens: |usage, cap| usage.input.saturating_add(cap),
        tiers: &[Tier::Flex, Tier::Priority],
        errors: ErrorWords {
            filtered_codes: &["content_filter", "content_policy_violation"],
            ..NO_WORDS
        },
        ..HOSTED
    },
    Provider {
        name: "anthropic",
        model_prefixes: &["claude-"],
        key_variables: &["ANTHROPIC_API_KEY"],
        address_variables: &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"],
        default_address: Some("https://api.anthropic.com"),
        api_segment: Some("v1"),
        key_header: KeyHeader::Named("x-api-key"),
        // Later versions refuse `temperature` on every model.
        headers: &[("anthropic-version", "2023-06-01")],
        dialect: Dialect::Anthropic,
        samples_while_reasoning: false,
        least_thinking: Some(1024),
        // Output has a limit of its own.
        counted_tokens: |usage, _| usage.input.saturating_sub(usage.cached),
        cache: PromptCache::Marked,
        batch: Some(BatchApi::Anthropic),
        errors: ErrorWords {
            too_long: &["prompt is too long", "input is too long", "exceed context limit"],
            no_credit_code_endings: &["billing_error", "spend_limit_reached"],
            no_credit_phrases: &[
                "credit balance",
                "specified api usage limits",
                "workspace api usage limits",
            ],
            ..NO_WORDS
        },
        ..HOSTED
    },
    Provider {
        name: "gemini",
        model_prefixes: &["gemini-"],
        key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        address_variables: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"],
        default_address: Some("https://generativelanguage.googleapis.com"),
        api_segment: Some("v1beta"),
        key_header: KeyHeader::Named("x-goog-api-key"),
        dialect: Dialect::Gemini,
        least_thinking: Some(1),
        counted_tokens: |usage, _| usage.input,
        batch: Some(BatchApi::Gemini),
        tiers: &[Tier::Flex, Tier::Priority],
        errors: ErrorWords {
            too_long: &["exceeds the maximum number of tokens", "the model only supports up to"],
            no_credit_code_endings: &["BILLING_DISABLED"],
            no_credit_phrases: &["spending cap", "prepayment credits are depleted"],
            bad_key: &["API_KEY_INVALID", "api key not valid", "api key expired"],
            ..NO_WORDS
        },
        ..HOSTED
    },
    Provider {
        name: "bedrock",
        key_variables: &["AWS_BEARER_TOKEN_BEDROCK"],
        address_variables: &[
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
            "AWS_BEDROCK_RUNTIME_ENDPOINT",
            "AWS_ENDPOINT_URL",
        ],
        dialect: Dialect::Converse,
        least_thinking: Some(1),
        limit_headers: LimitHeaders::Ignored,
        counted_tokens: |usage, _| {
            usage.input.saturating_sub(usage.cached).saturating_add(usage.output)
        },
        claude_output_weight: 5,
        cache: PromptCache::Unknown,
        tiers: &[Tier::Flex, Tier::Priority],
        errors: ErrorWords {
            too_long: &[
                "too many input tokens",
                "too many total text bytes",
                "input tokens exceeded",
            ],
            bad_key: &[
                "UnrecognizedClientException",
                "InvalidSignatureException",
                "ExpiredTokenException",
                "AccessDeniedException",
            ],
            no_such_model: &[
                "model identifier is invalid",
                "with on-demand throughput",
                "end of its life",
            ],
            ..NO_WORDS
        },
        ..HOSTED
    },
    Provider {
        name: "vertex_ai",
        address_variables: &["VERTEXAI_API_BASE"],
        dialect: Dialect::Vertex,
        least_thinking: Some(1),
        limit_headers: LimitHeaders::Ignored,
        counted_tokens: |usage, _| usage.input,
        tiers: &[Tier::Flex, Tier::Priority],
        ..HOSTED
    },
    Provider {
        name: "openrouter",
        key_variables: &["OPENROUTER_API_KEY"],
        address_variables: &["OPENROUTER_API_BASE"],
        default_address: Some("https://openrouter.ai/api/v1"),
        dialect: Dialect::Chat(Vendor::OpenRouter),
        least_thinking: Some(1),
        limit_headers: LimitHeaders::Ignored,
        cache: PromptCache::Unknown,
        ..HOSTED
    },
    Provider {
        name: "together_ai",
        key_variables: &["TOGETHER_API_KEY", "TOGETHER_AI_API_KEY", "TOGETHERAI_API_KEY"],
        address_variables: &["TOGETHER_AI_API_BASE"],
        default_address: Some("https://api.together.ai/v1"),
        limit_headers: LimitHeaders::Ignored,
        errors: ErrorWords {
            too_long: &["longer than the context length", "must have less than"],
            ..NO_WORDS
        },
        ..HOSTED
    },
    Provider {
        name: "groq",
        key_variables: &["GROQ_API_KEY"],
        address_variables: &["GROQ_API_BASE"],
        default_address: Some("https://api.groq.com/openai/v1"),
        limit_headers: LimitHeaders::RequestsPerDay,
        counted_tokens: |usage, _| {
            usage.input.saturating_sub(usage.cached).saturating_add(usage.output)
        },
        ..HOSTED
    },
    Provider {
        name: "vllm",
        aliases: &["hosted_vllm"],
        address_variables: &["HOSTED_VLLM_API_BASE"],
        // The last two are llama.cpp's, which is reached like it.
        errors: ErrorWords {
            too_long: &[
                "maximum model length",
                "exceed_context_size_error",
                "exceeds the available context size",
            ],
            ..NO_WORDS
        },
        ..OWN
    },
    Provider {
        name: "ollama",
        aliases: &["ollama_chat"],
        address_variables: &["OLLAMA_API_BASE", "OLLAMA_HOST"],
        default_address: Some("127.0.0.1"),
        dialect: Dialect::Ollama,
        errors: ErrorWords {
            too_long: &[
                "exceeds the context length",
                "exceeded max context length",
                "prompt too long",
            ],
            ..NO_WORDS
        },
        ..OWN
    },
];

impl Provider {
    /// Users also reach a gateway of their own under such a name.
    pub fn is_cloud(&self) -> bool {
        matches!(self.dialect, Dialect::Converse | Dialect::Vertex)
    }
    /// The row of an endpoint, or of a model's id.
    pub fn of(scope: &str) -> &'static Self {
        let endpoint = scope.split('/').next().unwrap_or(scope);
        let is_it = |row: &&Self| row.name == endpoint || row.aliases.contains(&endpoint);
        PROVIDERS.iter().find(is_it).unwrap_or(&OWN)
    }
}

/// An endpoint's name, or a model's id, with the endpoint spelt our way.
pub fn canonical_scope(scope: &str) -> String {
    match Provider::of(scope).name {
        "" => scope.to_owned(),
        name => format!("{name}{}", &scope[scope.find('/').unwrap_or(scope.len())..]),
    }
}

/// `endpoint/model`, or nothing if the endpoint is neither given nor obvious.
pub fn canonical_id(written: &str) -> Option<String> {
    if let Some((endpoint, model)) = written.split_once('/') {
        return (!endpoint.is_empty() && !model.is_empty()).then(|| canonical_scope(written));
    }
    let names_it = |row: &&Provider| row.model_prefixes.iter().any(|it| written.starts_with(it));
    PROVIDERS.iter().find(names_it).map(|row| format!("{}/{written}", row.name))
}

/// What a provider's headers said of an account's limits, per minute.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct ObservedLimits {
    pub requests: Option<f64>,
    /// Input tokens only, where `output_tokens` is set.
    pub tokens: Option<f64>,
    pub output_tokens: Option<f64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn well_known_names_need_no_endpoint() {
        for (written, id) in [
            ("gpt-4.1", Some("openai/gpt-4.1")),
            ("o3", Some("openai/o3")),
            ("claude-opus-5", Some("anthropic/claude-opus-5")),
            ("gemini-2.5-pro", Some("gemini/gemini-2.5-pro")),
            ("hosted_vllm/Qwen/Qwen3-32B", Some("vllm/Qwen/Qwen3-32B")),
            ("ollama_chat/llama3:8b", Some("ollama/llama3:8b")),
            ("olmo-2", None),
            ("openai/", None),
        ] {
            assert_eq!(canonical_id(written).as_deref(), id);
        }
    }
}

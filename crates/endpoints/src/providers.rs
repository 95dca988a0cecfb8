//! The hosted providers. One that speaks a known wire format needs only a row here.

use crate::{
    batch::BatchApi,
    limits::LimitHeaders,
    wire::{Dialect, Vendor},
};

pub(crate) struct Provider {
    /// The prefix of its models' ids, as litellm spells it.
    pub name: &'static str,
    pub dialect: Dialect,
    /// Of these lists, the first variable that is set wins.
    pub key_variables: &'static [&'static str],
    pub address_variables: &'static [&'static str],
    pub default_address: Option<&'static str>,
    /// The last segment of the address, added where a user's value leaves it out.
    pub api_segment: Option<&'static str>,
    pub key_header: KeyHeader,
    pub headers: &'static [(&'static str, &'static str)],
    pub limit_headers: LimitHeaders,
    pub batch: Option<BatchApi>,
}

#[derive(Clone, Copy)]
pub(crate) enum KeyHeader {
    Bearer,
    Named(&'static str),
}

const CHAT: Provider = Provider {
    name: "",
    dialect: Dialect::Chat(Vendor::Other),
    key_variables: &[],
    address_variables: &[],
    default_address: None,
    api_segment: None,
    key_header: KeyHeader::Bearer,
    headers: &[],
    limit_headers: LimitHeaders::PerMinute,
    batch: None,
};

pub(crate) const PROVIDERS: &[Provider] = &[
    Provider {
        name: "openai",
        dialect: Dialect::Chat(Vendor::OpenAi),
        key_variables: &["OPENAI_API_KEY"],
        address_variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        default_address: Some("https://api.openai.com/v1"),
        batch: Some(BatchApi::OpenAi),
        ..CHAT
    },
    Provider {
        name: "azure",
        dialect: Dialect::Chat(Vendor::Azure),
        key_variables: &["AZURE_OPENAI_API_KEY", "AZURE_API_KEY"],
        address_variables: &["AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"],
        api_segment: Some("openai"),
        key_header: KeyHeader::Named("api-key"),
        ..CHAT
    },
    Provider {
        name: "anthropic",
        dialect: Dialect::Anthropic,
        key_variables: &["ANTHROPIC_API_KEY"],
        address_variables: &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"],
        default_address: Some("https://api.anthropic.com"),
        api_segment: Some("v1"),
        key_header: KeyHeader::Named("x-api-key"),
        // Later versions refuse `temperature` on every model.
        headers: &[("anthropic-version", "2023-06-01")],
        batch: Some(BatchApi::Anthropic),
        ..CHAT
    },
    Provider {
        name: "gemini",
        dialect: Dialect::Gemini,
        key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        address_variables: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"],
        default_address: Some("https://generativelanguage.googleapis.com"),
        api_segment: Some("v1beta"),
        key_header: KeyHeader::Named("x-goog-api-key"),
        batch: Some(BatchApi::Gemini),
        ..CHAT
    },
    Provider {
        name: "openrouter",
        dialect: Dialect::Chat(Vendor::OpenRouter),
        key_variables: &["OPENROUTER_API_KEY"],
        address_variables: &["OPENROUTER_API_BASE"],
        default_address: Some("https://openrouter.ai/api/v1"),
        limit_headers: LimitHeaders::Ignored,
        ..CHAT
    },
    Provider {
        name: "together_ai",
        key_variables: &["TOGETHER_API_KEY", "TOGETHER_AI_API_KEY", "TOGETHERAI_API_KEY"],
        address_variables: &["TOGETHER_AI_API_BASE"],
        default_address: Some("https://api.together.ai/v1"),
        limit_headers: LimitHeaders::Ignored,
        ..CHAT
    },
    Provider {
        name: "groq",
        key_variables: &["GROQ_API_KEY"],
        address_variables: &["GROQ_API_BASE"],
        default_address: Some("https://api.groq.com/openai/v1"),
        limit_headers: LimitHeaders::RequestsPerDay,
        ..CHAT
    },
];

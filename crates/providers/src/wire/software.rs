//! The programs that serve OpenAI's chat API. Each reads its thinking settings in fields of its own,
//! and ignores the others' in silence.

use evalsweep_core::Model;

use super::json::Body;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Software {
    /// A provider's own, which its row describes.
    Hosted,
    Vllm,
    Sglang,
    LlamaCpp {
        /// Its model's chat template has a `reasoning_effort`.
        takes_effort: bool,
    },
    Unknown,
}

impl Software {
    /// Refuses a setting that would not take effect.
    pub(crate) fn check(self, model: &Model) -> Result<(), String> {
        let (budget, effort) =
            (model.settings.thinking_budget, model.settings.reasoning_effort.as_deref());
        let problem = match self {
            Self::Sglang if budget > Some(0) => {
                "SGLang takes no `thinking_budget` but 0, which turns thinking off; set `reasoning_effort`"
            }
            Self::LlamaCpp { takes_effort: false } if effort.is_some_and(|it| it != "none") => {
                "its chat template on llama.cpp reads no `reasoning_effort`; set `thinking_budget`"
            }
            Self::Unknown if budget.is_some() && model.endpoint() != "vllm" => {
                "its server is none of vLLM, llama.cpp and SGLang, and may ignore `thinking_budget`; put the \
                 server's own field in `extra`, or name the endpoint `vllm` if it passes calls on to vLLM"
            }
            _ => return Ok(()),
        };
        Err(problem.into())
    }

    pub(super) fn set_thinking(self, body: &mut Body, model: &Model) {
        let (budget, effort) =
            (model.settings.thinking_budget, model.settings.reasoning_effort.as_deref());
        let is_off = budget == Some(0) || effort == Some("none");
        let switch = is_off.then_some(false);
        body.set("reasoning_effort", effort);
        match self {
            Self::Hosted | Self::Vllm | Self::Unknown => body.set("thinking_token_budget", budget),
            // Chat templates know the switch by one name or the other.
            Self::Sglang => body
                .set("chat_template_kwargs.enable_thinking", switch)
                .set("chat_template_kwargs.thinking", switch),
            // The field was renamed, and older builds pass on no effort by themselves.
            Self::LlamaCpp { .. } => body
                .set("thinking_budget_tokens", budget)
                .set("reasoning_budget_tokens", budget)
                .set("chat_template_kwargs.enable_thinking", switch)
                .set("chat_template_kwargs.reasoning_effort", effort.filter(|_| !is_off)),
        };
    }
}

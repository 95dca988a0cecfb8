//! Tells a model's family from its id.

use evalsweep_results::ModelInfo;

pub const BASELINES: &str = "Baselines";
pub const OTHERS: &str = "Other";

/// Words of an id, and the family they mark. The first match wins, so tuned and distilled models
/// stand before the models they were made from.
const FAMILIES: [(&[&str], &str); 15] = [
    (&["hermes"], "Hermes"),
    (&["deepseek"], "DeepSeek"),
    (&["claude"], "Claude"),
    (&["gemini"], "Gemini"),
    (&["gemma"], "Gemma"),
    (&["gpt", "chatgpt", "o1", "o3", "o4"], "OpenAI"),
    (&["qwen", "qwq"], "Qwen"),
    (&["llama"], "Llama"),
    (&["mistral", "mixtral", "ministral", "magistral"], "Mistral"),
    (&["grok"], "Grok"),
    (&["kimi"], "Kimi"),
    (&["glm"], "GLM"),
    (&["phi"], "Phi"),
    (&["olmo"], "OLMo"),
    (&["smollm"], "SmolLM"),
];

pub fn of(model: &ModelInfo) -> &'static str {
    if model.baseline {
        return BASELINES;
    }
    named_in(&model.id).or_else(|| named_in(&model.name)).unwrap_or(OTHERS)
}

fn named_in(id: &str) -> Option<&'static str> {
    // What stands before the last slash is who serves or publishes the model.
    let name = id.rsplit('/').next().unwrap_or(id).to_lowercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let marked = |mark: &&str| {
        let mut rests = words.iter().filter_map(|word| word.strip_prefix(mark));
        rests.any(|rest| rest.chars().all(|c| c.is_ascii_digit()))
    };
    FAMILIES.iter().find(|(marks, _)| marks.iter().any(marked)).map(|(_, family)| *family)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_family_is_the_models_not_the_servers() {
        for (id, family) in [
            ("openai/o3-mini", "OpenAI"),
            ("bedrock/us.anthropic.claude-sonnet-4-5", "Claude"),
            ("vllm/Qwen/Qwen3-32B", "Qwen"),
            ("vllm/deepseek-ai/DeepSeek-R1-Distill-Llama-70B", "DeepSeek"),
            ("llama/SmolLM2-135M-Instruct", "SmolLM"),
            ("openai/philosopher-GPTQ", OTHERS),
        ] {
            assert_eq!(of(&ModelInfo { id: id.into(), ..Default::default() }), family, "{id}");
        }
    }
}

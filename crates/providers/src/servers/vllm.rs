//! What vLLM's metrics say of its engines, queue and prefix cache.

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Metrics {
    /// Under data parallelism each has a cache of its own.
    pub engines: u32,
    /// Of all engines.
    pub cache_tokens: Option<u64>,
    /// Requests running and waiting.
    pub queue: Option<(u32, u32)>,
    /// Prompt tokens found in the cache, and looked for.
    pub cache_use: (f64, f64),
    pub is_asleep: bool,
}

impl Metrics {
    pub fn read(text: &str) -> Self {
        let series = |name: &'static str| {
            text.lines().filter_map(move |line| {
                let (labels, value) =
                    line.strip_prefix(name)?.strip_prefix('{')?.rsplit_once('}')?;
                Some((labels, value.trim().parse::<f64>().ok()?))
            })
        };
        let sum = |name| series(name).map(|(_, value)| value).reduce(|a, b| a + b);
        let caches = Vec::from_iter(series("vllm:cache_config_info").map(|(labels, _)| labels));
        let size = |labels: &&str| {
            // Blocks are counted for all engines together, and for layers that keep only a window.
            let by_blocks = || {
                Some(
                    label(labels, "num_gpu_blocks")?.checked_mul(label(labels, "block_size")?)?
                        / caches.len() as u64,
                )
            };
            label(labels, "kv_cache_size_tokens")
                .or_else(by_blocks)
                .filter(|_| !labels.contains(r#"enable_prefix_caching="False""#))
        };
        let mut sleep = series("vllm:engine_sleep_state");
        Self {
            engines: (caches.len() as u32).max(1),
            cache_tokens: caches.iter().map(size).reduce(|a, b| a?.checked_add(b?)).flatten(),
            queue: sum("vllm:num_requests_running")
                .zip(sum("vllm:num_requests_waiting"))
                .map(|(running, waiting)| (running as u32, waiting as u32)),
            cache_use: (
                sum("vllm:prefix_cache_hits_total").unwrap_or(0.0),
                sum("vllm:prefix_cache_queries_total").unwrap_or(0.0),
            ),
            is_asleep: sleep
                .any(|(labels, value)| labels.contains(r#"sleep_state="awake""#) && value == 0.0),
        }
    }
}

fn label(labels: &str, name: &str) -> Option<u64> {
    let value = labels.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    value?.trim_matches('"').parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_engine_has_a_cache_of_the_size_that_it_states() {
        let engine = |n: u32| {
            format!(
                "vllm:cache_config_info{{block_size=\"64\",engine=\"{n}\",kv_cache_size_tokens=\"500\",num_gpu_blocks=\"90\"}} 1.0\n\
             vllm:num_requests_running{{engine=\"{n}\"}} 3.0\nvllm:num_requests_waiting{{engine=\"{n}\"}} 1.0\n\
             vllm:num_requests_waiting_by_reason{{engine=\"{n}\"}} 1.0\nvllm:engine_sleep_state{{sleep_state=\"awake\"}} {n}.0\n"
            )
        };
        let expected = Metrics {
            engines: 2,
            cache_tokens: Some(1000),
            queue: Some((6, 2)),
            is_asleep: true,
            ..Metrics::default()
        };
        assert_eq!(Metrics::read(&(engine(0) + &engine(1))), expected);
    }
}

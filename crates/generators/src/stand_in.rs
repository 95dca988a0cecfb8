//! A model that fills any schema with nonsense of the length asked for.

use evalsweep_core::{Calls, Failure, Hasher, Reply, Request};
use serde_json::Value;

use crate::{rng::SeededRng, schema::words_of};

/// Lets a job run without a model: to count its calls and tokens, and in tests.
pub struct StandIn;

#[async_trait::async_trait]
impl Calls for StandIn {
    async fn call(&self, request: Request) -> Result<Reply, Failure> {
        let Some(schema) = request.schema() else {
            return Err(Failure::other("the stand-in answers only under a schema"));
        };
        let model = Hasher::new("stand-in").text(&request.role.to_string()).finish();
        let mut rng = SeededRng::new(request.key(model).number());
        Ok(Reply { text: fill(&schema.schema, &mut rng).to_string(), ..Reply::default() })
    }
}

fn fill(schema: &Value, rng: &mut SeededRng) -> Value {
    if let Some(properties) = schema["properties"].as_object() {
        return properties.iter().map(|(key, of)| (key.clone(), fill(of, rng))).collect();
    }
    if let Some(values) = schema["enum"].as_array() {
        return rng.pick(values).cloned().unwrap_or_default();
    }
    let Some(count) = words_of(schema) else { return Value::Bool(true) };
    let mut text = String::with_capacity(6 * count);
    let mut letters = rng.roll();
    for _ in 0..count {
        // One hash for each text is enough, and a long document would take thousands.
        letters = letters.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        text.extend(letters.to_be_bytes()[..5].iter().map(|byte| char::from(b'a' + byte % 26)));
        text.push(' ');
    }
    text.into()
}

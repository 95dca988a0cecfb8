//! Mistakes are named before any call.

use evalsweep_testkit::{free_address, provider::Provider};

use crate::lab::Lab;

#[test]
fn each_mistake_exits_2_and_says_where_it_is() {
    let (lab, provider, nowhere) =
        (Lab::with_items(3), Provider::start(), free_address().to_string());
    let items = lab.read("items.jsonl");
    lab.write("broken.jsonl", &format!("{items}{{\"id\": \"cut"));
    let mut bare: serde_json::Value = serde_json::from_str(items.lines().next().unwrap()).unwrap();
    bare["options"] = "[]".into();
    lab.write("bare.jsonl", &format!("{items}{bare}\n"));
    for (keys, flags, named) in [
        ("seed = [1]", String::new(), &["grid.toml", "`seeds`"][..]),
        ("context_modes = ['rwa']", String::new(), &["rwa", "raw"]),
        ("datasets = ['absent.jsonl']", String::new(), &["absent.jsonl"]),
        ("datasets = ['broken.jsonl']", String::new(), &["broken.jsonl", "line 4"]),
        ("datasets = ['bare.jsonl']", String::new(), &["bare.jsonl", "line 4", "options"]),
        ("context_modes = ['summary']", String::new(), &["summarizer"]),
        ("models = ['gemini/m']", String::new(), &["GEMINI_API_KEY"]),
        ("models = ['vllm/m']", format!("--endpoint vllm=http://{nowhere}/v1"), &[&nowhere]),
        ("", format!("--redis redis://{nowhere}"), &["Redis", &nowhere]),
    ] {
        lab.grid(keys);
        let message = lab.run(&provider, &flags).exits(2).stderr();
        assert!(named.iter().all(|text| message.contains(text)), "{keys}: {message}");
    }
    assert_eq!(provider.count(), 0);
}

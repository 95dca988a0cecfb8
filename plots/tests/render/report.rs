//! The data inside `report.html`.

use evalsweep_results::Row;
use serde_json::Value;

use crate::runs::{MARKUP, Run, names};

fn data(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"id="data">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn baselines() -> Run {
    let models = names(&["baseline/random", "baseline/longest", "baseline/overlap"]);
    Run { models, modes: names(&["raw"]), ..Run::small() }
}

#[test]
fn a_small_run_is_held_whole_and_markup_stays_data() {
    let folder = baselines().write("whole", |row| Some(Row { reply: MARKUP.into(), ..row }));
    folder.render();
    let page = folder.read("report.html");
    assert!(
        !page.contains("<img") && !page.contains("<!--") && page.contains("default-src 'none'")
    );
    let data = data(&page);
    assert_eq!(data["items"].as_array().unwrap().len(), 60);
    assert_eq!(data["items"][0]["units"][2]["reply"], MARKUP);
    assert_eq!(data["omissions"], serde_json::json!([]));
}

#[test]
fn a_large_run_keeps_the_same_items_for_all_models_and_says_so() {
    // Escaping makes each `<` six bytes long, and a cut by bytes would split the `é`.
    let reply = format!("start {} end", "<<é".repeat(800));
    let run = Run { items: 900, ..baselines() };
    let folder = run.write("large", |row| Some(Row { reply: reply.repeat(2), ..row }));
    folder.render();
    let page = folder.read("report.html");
    assert!(page.len() < 20_000_000, "{} bytes", page.len());

    let data = data(&page);
    let items = data["items"].as_array().unwrap();
    assert!((100..900).contains(&items.len()), "{} items", items.len());
    assert!(items.iter().all(|item| item["units"].as_array().unwrap().len() == 3));
    assert!(items.iter().any(|item| item["head"]["row"].as_u64().unwrap() > 850));
    let shown = items[0]["units"][0]["reply"].as_str().unwrap();
    assert!(shown.starts_with("start") && shown.ends_with("end") && shown.contains("left out"));
    let omissions = data["omissions"].to_string();
    assert!(omissions.contains(&format!("replies of {} units", (900 - items.len()) * 3)));
    assert!(omissions.contains(&format!("long texts in {} units", items.len() * 3)));
}

#[test]
fn settings_too_large_for_the_page_are_named() {
    let mut folder = baselines().write("large-grid", Some);
    folder.summary.info.grid = "x".repeat(300_000).into();
    folder.render();
    let data = data(&folder.read("report.html"));
    assert_eq!(data["grid"], Value::Null);
    assert_eq!(data["omissions"][0], "1 of 1 grids: see summary.json.");
}

//! What a run spent, each role apart.

use std::collections::BTreeSet;

use evalsweep_core::Role;

use super::{NONE, Table, dollars, percent};
use crate::Spending;

pub(super) fn table(spending: &[Spending]) -> Option<Table> {
    let mut lines: Vec<_> = spending.iter().filter(|line| line.is_worth_listing()).collect();
    if lines.is_empty() {
        return None;
    }
    lines.sort_by_key(|line| (line.role != Spending::TESTED, &line.role));
    let numbers = ["calls", "input tokens", "cached", "output tokens", "cost"];
    let mut table = Table::new("Spending", &["role", "model"], &numbers);
    for line in &lines {
        table.rows.push(vec![
            line.role.clone(),
            line.model.clone(),
            line.calls.to_string(),
            line.input_tokens.to_string(),
            cached_share(&[line]).map_or(NONE.to_owned(), percent),
            line.output_tokens.to_string(),
            line.cost_usd.map_or("unknown".to_owned(), dollars),
        ]);
    }
    table.notes.extend(total(&lines));
    table.notes.extend(caching(&lines));
    Some(table)
}

/// The total, and what each role took of it.
pub(super) fn brief(spending: &[Spending]) -> Option<Table> {
    let lines = Vec::from_iter(spending.iter().filter(|line| line.is_worth_listing()));
    let roles =
        BTreeSet::from_iter(lines.iter().map(|line| (line.role != Spending::TESTED, &line.role)));
    let role = |(_, role): (bool, &String)| {
        let lines = lines.iter().filter(|line| line.role == *role);
        let calls = lines.clone().map(|line| line.calls).fold(0, u64::saturating_add);
        let cost = lines.map(|line| line.cost_usd).sum::<Option<f64>>();
        let whose = match role.as_str() {
            Spending::TESTED => "to the tested models".to_owned(),
            Spending::REUSED => "reused from other runs".to_owned(),
            program if Role::of_program(program).is_some() => format!("by {program}"),
            helper => format!("to the {helper}"),
        };
        format!(
            "{} {whose}, {}",
            evalsweep_core::text::counted(calls, "call"),
            cost.map_or("price unknown".to_owned(), dollars)
        )
    };
    let title = format!("Spending: {}", Vec::from_iter(roles.into_iter().map(role)).join("; "));
    let notes = total(&lines).into_iter().chain(caching(&lines)).collect();
    (!lines.is_empty()).then(|| Table { title, notes, ..Table::default() })
}

fn cached_share(lines: &[&Spending]) -> Option<f64> {
    let input: f64 = lines.iter().map(|line| line.input_tokens as f64).sum();
    let cached = |line: &&Spending| match line.cache_unreported && line.cached_tokens == 0 {
        true => Some(line.server_cache_share? * line.input_tokens as f64),
        false => Some(line.cached_tokens as f64),
    };
    let cached: f64 = lines.iter().map(cached).sum::<Option<_>>()?;
    (input > 0.0).then(|| cached / input)
}

fn total(lines: &[&Spending]) -> Option<String> {
    let (reused, lines): (Vec<&Spending>, Vec<_>) =
        lines.iter().partition(|it| it.role == Spending::REUSED);
    let known = lines.iter().filter_map(|line| line.cost_usd).reduce(|a, b| a + b)?;
    let apart = if reused.is_empty() { "" } else { ", without what was reused" };
    let complete = lines.iter().all(|line| line.cost_usd.is_some());
    let caveat = if complete { "" } else { ", not counting the models with no known price" };
    let list: Option<f64> =
        lines.iter().filter(|line| line.cost_usd.is_some()).map(|line| line.list_cost_usd).sum();
    let share = list.filter(|list| *list > 0.0).map(|list| {
        format!(" That is {} of the list price, {}.", percent(known / list), dollars(list))
    });
    Some(format!("Total: {}{apart}{caveat}.{}", dollars(known), share.unwrap_or_default()))
}

fn caching(lines: &[&Spending]) -> Option<String> {
    let share = cached_share(lines)?;
    let saved: f64 = lines.iter().filter_map(|line| line.saved_usd).sum();
    let effect = if saved > 0.0 {
        format!(", which saved {}", dollars(saved))
    } else if saved < 0.0 {
        format!("; writing to it cost {} more than it saved", dollars(-saved))
    } else {
        String::new()
    };
    Some(format!("{} of the input came from the prompt cache{effect}.", percent(share)))
}

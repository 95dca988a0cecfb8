//! A comparison for the terminal.

use std::fmt;

use super::{Axis, Comparison, Pair};
use crate::{
    axes,
    stats::{ALPHA, PairedDifference},
    tables::{Table, interval, labels, p_value, percent, points},
};

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.overall.is_empty() {
            let table = self.pairs_table(&self.overall, "as a mean over all datasets");
            writeln!(f, "{}", Table { notes: Vec::new(), ..table }.text())?;
        }
        f.write_str(&self.pairs_table(&self.pairs, "on the items that both scored").text())?;
        if !self.across_models.is_empty() {
            write!(f, "\n{}", self.across_table().text())?;
        }
        Ok(())
    }
}

impl Comparison {
    fn pairs_table(&self, pairs: &[Pair], scope: &str) -> Table {
        let Self { first, second, .. } = self;
        let title = format!("{first} minus {second}, {scope}");
        let names = |pair: &Pair| {
            [
                pair.dataset.clone(),
                pair.model.clone().or(pair.models.as_ref().map(|it| it.join(" − "))),
                pair.context_mode.clone(),
            ]
        };
        let named = Axis::NAMES.into_iter().zip(pairs.first().map(names).unwrap_or_default());
        let named = Vec::from_iter(named.filter_map(|(axis, name)| name.map(|_| axis.to_string())));
        let swept = axes(pairs.iter().map(|pair| &pair.sweep));
        let headings =
            Vec::from_iter(named.iter().map(String::as_str).chain(swept.iter().copied()));
        let mut table = Table::new(title, &headings, &["items", "left out"]);
        for pair in pairs {
            let names = names(pair).into_iter().flatten().chain(labels(&swept, &pair.sweep));
            let counts = [pair.paired.map_or(0, |paired| paired.difference.n), pair.left_out];
            table.rows.push(names.chain(counts.map(|n| n.to_string())).collect());
        }
        let column = |show: fn(PairedDifference) -> Option<String>| {
            pairs.iter().map(move |pair| pair.paired.and_then(show))
        };
        table.column(first, column(|paired| Some(percent(paired.first_score))));
        table.column(second, column(|paired| Some(percent(paired.second_score))));
        table.column("difference", column(|paired| Some(points(paired.difference.mean))));
        table.column("95% interval", column(|paired| Some(interval(&paired.difference))));
        table.column("p", column(|paired| Some(p_value(paired.p_value))));
        if pairs.len() > 1 {
            table.column("p (Holm)", pairs.iter().map(|pair| pair.p_holm.map(p_value)));
        }
        table.column(
            "detectable",
            column(|paired| Some(format!("{:.1}", 100.0 * paired.detectable?))),
        );
        table.column("significant", pairs.iter().map(verdict));
        let counted = |it: PairedDifference| {
            format!("{} {}", points(it.difference.mean), interval(&it.difference))
        };
        table.column("too long as 0", pairs.iter().map(|pair| pair.too_long_as_zero.map(counted)));
        table.notes.push(
            "Differences are in percentage points. One smaller than `detectable` could well have \
             been missed."
                .to_owned(),
        );
        let stops =
            |pair: &Pair| pair.stopped.map(|stop| stop.map_or("-", crate::Stop::name)).join(", ");
        table.column(
            "stopped",
            pairs.iter().map(|pair| (pair.stopped != [None, None]).then(|| stops(pair))),
        );
        if pairs.iter().any(|pair| pair.stopped != [None, None]) {
            table.notes.push("Cells that stopped early are compared on the items that both ran. Where a race stopped one, the interval and p allow for its looks.".to_owned());
        }
        if self.by == Axis::Dataset {
            table.notes.push("Items of two datasets are paired by cluster and id.".to_owned());
        }
        table
    }

    fn across_table(&self) -> Table {
        let title = format!("Across models ({})", self.alternative.name());
        let numbers =
            ["models", "mean", "above", "below", "sign p", "(Holm)", "W", "Wilcoxon p", "(Holm)"];
        let mut table = Table::new(title, &["in", "measure", "tested"], &numbers);
        for test in &self.across_models {
            table.rows.push(vec![
                test.scope.clone(),
                test.measure.clone(),
                match &test.within {
                    Some(side) => format!("{side} minus chance"),
                    None => format!("{} minus {}", self.first, self.second),
                },
                test.models.to_string(),
                points(test.mean),
                test.sign.positive.to_string(),
                test.sign.negative.to_string(),
                p_value(test.sign.p_value),
                p_value(test.sign_p_holm),
                test.wilcoxon.statistic.to_string(),
                p_value(test.wilcoxon.p_value),
                p_value(test.wilcoxon_p_holm),
            ]);
        }
        table
    }
}

fn verdict(pair: &Pair) -> Option<String> {
    Some(if pair.p_holm? < ALPHA { "yes" } else { "no" }.to_owned())
}

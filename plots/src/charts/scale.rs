//! Axes: where a value lies, and which values get a tick.

/// Runs from zero to a round percentage.
#[derive(Clone, Copy)]
pub struct PercentScale {
    top: f64,
}

impl PercentScale {
    pub fn covering(values: impl IntoIterator<Item = f64>) -> Self {
        let most = values.into_iter().filter(|value| value.is_finite()).fold(0.0, f64::max);
        let round = [0.1, 0.2, 0.4, 0.6, 0.8].into_iter().find(|top| most <= *top);
        Self { top: round.unwrap_or((most - 1e-9).ceil()) }
    }

    /// How far along the axis `value` lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        (value / self.top).clamp(0.0, 1.0)
    }

    /// Round ticks as (share, label), with at most `most_steps` steps between them.
    pub fn ticks(&self, most_steps: usize) -> Vec<(f64, String)> {
        let top = (self.top * 100.0).round();
        let divides = |step: &f64| top % step == 0.0 && top / step <= most_steps as f64;
        let steps = [2.0, 5.0, 10.0, 20.0, 25.0, 30.0, 40.0, 50.0];
        let step = steps.into_iter().find(divides).unwrap_or(top);
        let values = (0..=(top / step) as u32).map(|index| f64::from(index) * step);
        values.map(|value| (value / top, format!("{value:.0}"))).collect()
    }
}

/// A logarithmic axis over positive values.
#[derive(Clone, Copy)]
pub struct LogScale {
    low: f64,
    high: f64,
}

impl LogScale {
    pub fn covering(values: impl IntoIterator<Item = f64>) -> Self {
        let logs = values.into_iter().map(f64::log10).filter(|log| log.is_finite());
        let range = logs.map(|log| (log, log)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = range.unwrap_or_default();
        // At least 0.8 of a decade, which always holds two of the ticks 1, 2 and 5.
        let margin = ((high - low) * 0.08).max((0.8 - (high - low)) / 2.0);
        Self { low: low - margin, high: high + margin }
    }

    pub fn share(&self, value: f64) -> f64 {
        ((value.log10() - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }

    /// The values of at most `most` round ticks.
    pub fn ticks(&self, most: usize) -> Vec<f64> {
        let multiples = |factors: &[f64]| -> Vec<f64> {
            (self.low.floor() as i32..=self.high.ceil() as i32)
                .flat_map(|power| factors.iter().map(move |factor| factor * 10f64.powi(power)))
                .filter(|value| (self.low..=self.high).contains(&value.log10()))
                .collect()
        };
        let mut choices = [&[1.0, 2.0, 5.0][..], &[1.0, 3.0]].into_iter().map(multiples);
        choices.find(|ticks| ticks.len() <= most).unwrap_or_else(|| {
            let decades = multiples(&[1.0]);
            let stride = decades.len().div_ceil(most.max(1)).max(1);
            decades.into_iter().step_by(stride).collect()
        })
    }
}

/// A tick of one significant digit, in few characters: 0.02, 300, 20k, 1M.
pub fn compact(value: f64) -> String {
    match value {
        1e6.. => format!("{:.0}M", value / 1e6),
        1e3.. => format!("{:.0}k", value / 1e3),
        1e-4.. => format!("{value:.*}", (-value.log10() - 1e-9).ceil().max(0.0) as usize),
        _ => format!("{value:.0e}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percent_ticks_are_round_and_cover_the_data() {
        let labels = |most: f64, steps| -> Vec<String> {
            let ticks = PercentScale::covering([most]).ticks(steps);
            ticks.into_iter().map(|(_, label)| label).collect()
        };
        assert_eq!(labels(0.55, 3), ["0", "20", "40", "60"]);
        assert_eq!(labels(1.0, 2), ["0", "50", "100"]);
        assert_eq!(labels(0.0, 2), ["0", "5", "10"]);
    }

    #[test]
    fn log_ticks_thin_out() {
        let labels = |low: f64, high, most| -> Vec<String> {
            LogScale::covering([low, high]).ticks(most).into_iter().map(compact).collect()
        };
        assert_eq!(labels(0.01, 0.1, 8), ["0.01", "0.02", "0.05", "0.1"]);
        assert_eq!(labels(100.0, 1e6, 3), ["100", "10k", "1M"]);
        assert_eq!(labels(3000.0, 3000.0, 8), ["2k", "5k"]);
    }
}

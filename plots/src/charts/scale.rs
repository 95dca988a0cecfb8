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

#[derive(Clone, Copy)]
pub struct NumberScale {
    is_logarithmic: bool,
    /// On a logarithmic scale, the ends' logarithms.
    low: f64,
    high: f64,
}

impl NumberScale {
    /// Over the values above zero.
    pub fn logarithmic(values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = range(values.into_iter().map(f64::log10));
        // At least 0.8 of a decade, which always holds two of the ticks 1, 2 and 5.
        let margin = ((high - low) * 0.08).max((0.8 - (high - low)) / 2.0);
        Self { is_logarithmic: true, low: low - margin, high: high + margin }
    }

    /// Linear, unless a logarithmic scale sets the closest values clearly further apart.
    pub fn spreading(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        values.dedup();
        let (low, high) = range(values.iter().copied());
        let margin = if high > low { (high - low) * 0.06 } else { 1.0 };
        let linear = Self { is_logarithmic: false, low: low - margin, high: high + margin };
        let logarithmic = Self::logarithmic(values.iter().copied());
        let closest = |scale: Self| {
            let gaps = values.windows(2).map(|pair| scale.share(pair[1]) - scale.share(pair[0]));
            gaps.fold(1.0, f64::min)
        };
        if low > 0.0 && closest(logarithmic) > 1.5 * closest(linear) { logarithmic } else { linear }
    }

    pub fn title(&self, name: &str) -> String {
        if self.is_logarithmic { format!("{name}, log scale") } else { name.to_owned() }
    }

    pub fn share(&self, value: f64) -> f64 {
        let place = if self.is_logarithmic { value.log10() } else { value };
        ((place - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }

    /// The values of at most `most` round ticks.
    pub fn ticks(&self, most: usize) -> Vec<f64> {
        if self.is_logarithmic { self.logarithmic_ticks(most) } else { self.linear_ticks(most) }
    }

    fn linear_ticks(&self, most: usize) -> Vec<f64> {
        let least = (self.high - self.low) / most.max(2) as f64;
        let steps = [1.0, 2.0, 5.0, 10.0].map(|it| it * 10f64.powf(least.log10().floor()));
        let step = steps.into_iter().find(|step| *step >= least).unwrap_or(least);
        let ticks = (0..most).map(|index| ((self.low / step).ceil() + index as f64) * step);
        ticks.filter(|tick| *tick <= self.high).collect()
    }

    fn logarithmic_ticks(&self, most: usize) -> Vec<f64> {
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

fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let ends = values.filter(|value| value.is_finite()).map(|value| (value, value));
    ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
}

/// A tick in few characters: 0.02, 300, 2.5k, 1M.
pub fn compact(value: f64) -> String {
    // Rounded, since three steps of 0.1 are not quite 0.3.
    let round = |value: f64| format!("{value:.11e}").parse::<f64>().unwrap_or(value) + 0.0;
    match value.abs() {
        1e15.. => format!("{:e}", round(value)),
        1e12.. => format!("{}T", round(value / 1e12)),
        1e9.. => format!("{}B", round(value / 1e9)),
        1e6.. => format!("{}M", round(value / 1e6)),
        1e3.. => format!("{}k", round(value / 1e3)),
        0.0 | 1e-4.. => round(value).to_string(),
        _ => format!("{:e}", round(value)),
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
            NumberScale::logarithmic([low, high]).ticks(most).into_iter().map(compact).collect()
        };
        assert_eq!(labels(0.01, 0.1, 8), ["0.01", "0.02", "0.05", "0.1"]);
        assert_eq!(labels(100.0, 1e6, 3), ["100", "10k", "1M"]);
        assert_eq!(labels(3000.0, 3000.0, 8), ["2k", "5k"]);
    }

    #[test]
    fn swept_values_get_the_scale_that_spreads_them() {
        let labels = |values: &[f64]| -> Vec<String> {
            NumberScale::spreading(values.to_vec()).ticks(6).into_iter().map(compact).collect()
        };
        assert_eq!(labels(&[0.0, 0.3, 0.7]), ["0", "0.2", "0.4", "0.6"]);
        assert_eq!(labels(&[1e3, 2e3, 3e3]), ["1k", "1.5k", "2k", "2.5k", "3k"]);
        assert_eq!(labels(&[-1.0, 1.0]), ["-1", "-0.5", "0", "0.5", "1"]);
        assert_eq!(labels(&[1e7, 1e8, 1e9]), ["10M", "30M", "100M", "300M", "1B"]);
    }
}

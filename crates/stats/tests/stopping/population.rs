//! Invented users, the scores that models get on their items, and a run of the rule over them.

use evalsweep_stats::stopping::{Draws, Grain, Member, Rule, Study};
use rand::{RngExt, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

pub fn normal(rng: &mut ChaCha8Rng, deviation: f64) -> f64 {
    deviation
        * (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt()
        * (std::f64::consts::TAU * rng.random::<f64>()).cos()
}

#[derive(Clone)]
pub struct Population {
    /// By item.
    pub users: Vec<usize>,
    /// By model and item.
    pub scores: Vec<Vec<f32>>,
}

impl Population {
    /// Users and items differ in difficulty, larger users are harder, and each model has its own
    /// taste in users.
    pub fn new(rng: &mut ChaCha8Rng, sizes: &[usize], skills: &[f64]) -> Self {
        let users =
            Vec::from_iter(sizes.iter().enumerate().flat_map(|(user, size)| vec![user; *size]));
        let usual = users.len() as f64 / sizes.len() as f64;
        let ease = Vec::from_iter(
            sizes.iter().map(|size| normal(rng, 0.6) - 0.4 * (*size as f64 / usual).ln()),
        );
        let items = Vec::from_iter(users.iter().map(|user| ease[*user] + normal(rng, 1.3)));
        let model = |skill: &f64| {
            let tastes = Vec::from_iter(sizes.iter().map(|_| normal(rng, 0.37)));
            let odds = users.iter().zip(&items).map(|(user, item)| skill + item + tastes[*user]);
            odds.map(|odds| f32::from(rng.random_bool(1.0 / (1.0 + (-odds).exp())))).collect()
        };
        Self { scores: skills.iter().map(model).collect(), users }
    }

    /// 25 models, from about 53% down to 15%.
    pub fn spread_out(rng: &mut ChaCha8Rng, sizes: &[usize]) -> Self {
        Self::new(
            rng,
            sizes,
            &Vec::from_iter((0..25).map(|model| 0.17 - 2.4 * f64::from(model) / 24.0)),
        )
    }

    pub fn truth(&self, model: usize) -> f64 {
        f64::from(self.scores[model].iter().sum::<f32>()) / self.users.len() as f64
    }

    /// Under a new seed.
    pub fn draws(&self, rng: &mut ChaCha8Rng, grain: Grain) -> Draws {
        let mut places = Vec::from_iter(0..=self.users[self.users.len() - 1] as u32);
        places.shuffle(rng);
        let member = |user: &usize| Member { cluster: places[*user], lot: rng.random() };
        Draws::new(grain, &Vec::from_iter(self.users.iter().map(member)))
    }

    /// Buys all that the rule allows, what lies past each look included. Returns the share of calls too.
    pub fn run(
        &self,
        rule: Rule,
        draws: &Draws,
        fails: impl Fn(usize, usize) -> bool,
    ) -> (Study, f64) {
        let (cells, mut items) = (self.scores.len(), vec![0; self.users.len()]);
        draws
            .places()
            .into_iter()
            .enumerate()
            .for_each(|(item, place)| items[place as usize] = item);
        let (mut study, mut bought) = (Study::new(rule, draws, 1, cells), vec![0; cells]);
        while let Some(cell) = (0..cells).find(|cell| bought[*cell] < study.items_allowed(*cell)) {
            let places = bought[cell]..study.items_allowed(cell);
            bought[cell] = places.end;
            for (place, item) in places.map(|place| (place, items[place as usize])) {
                study.record(
                    cell,
                    place,
                    0,
                    (!fails(cell, item)).then_some(self.scores[cell][item]),
                );
            }
        }
        (study, f64::from(bought.iter().sum::<u32>()) / (items.len() * cells) as f64)
    }

    pub fn is_covered(&self, study: &Study, cell: usize) -> bool {
        let (low, high) = study.full_interval(cell).expect("an interval");
        (low - 1e-9..=high + 1e-9).contains(&self.truth(cell))
    }

    pub fn is_misjudged(&self, study: &Study) -> bool {
        let side = |is_best| {
            let cells =
                (0..self.scores.len()).filter(move |cell| study.is_best(*cell) == Some(is_best));
            cells.map(|cell| self.truth(cell))
        };
        side(true).fold(1.0, f64::min) < side(false).fold(0.0, f64::max) - 0.02
    }
}

//! MRCR: after a required prefix, the likeness of two texts as Python's `difflib` measures it.

use std::{collections::HashMap, ops::Range};

use async_trait::async_trait;
use evalsweep_core::Failure;

use super::{Case, Scorer};
use crate::{asker::Asker, benchmarks::Grade};

/// In a text this long, a character that makes up over a hundredth of it starts no match.
const POPULAR_FROM: usize = 200;

pub struct Mrcr;

#[async_trait]
impl Scorer for Mrcr {
    async fn score(&self, case: &Case<'_>, _: &mut Asker<'_>) -> Result<Option<Grade>, Failure> {
        let [prefix, answer] =
            ["prefix", "answer"].map(|name| case.facts[name].as_str().unwrap_or_default());
        let (reply, answer) =
            (case.reply.strip_prefix(prefix), answer.strip_prefix(prefix).unwrap_or(answer));
        let metrics = [("has_prefix".to_owned(), reply.is_some().into())].into();
        Ok(Some(Grade {
            metrics,
            ..Grade::new(case.answer, reply.map_or(0.0, |reply| ratio(reply, answer)))
        }))
    }
}

/// Ratcliff and Obershelp's: the longest common run, and then the same on each side of it.
fn ratio(a: &str, b: &str) -> f64 {
    let (a, b) = (Vec::from_iter(a.chars()), Vec::from_iter(b.chars()));
    let mut places = HashMap::<char, Vec<usize>>::new();
    b.iter().enumerate().for_each(|(at, c)| places.entry(*c).or_default().push(at));
    places.retain(|_, all| b.len() < POPULAR_FROM || all.len() <= b.len() / 100 + 1);
    let (mut pending, mut matched) = (vec![(0..a.len(), 0..b.len())], 0);
    while let Some((in_a, in_b)) = pending.pop() {
        let (mut i, mut j, mut size) = longest_run(&a, &places, &in_a, &in_b);
        while i > in_a.start && j > in_b.start && a[i - 1] == b[j - 1] {
            (i, j, size) = (i - 1, j - 1, size + 1);
        }
        while i + size < in_a.end && j + size < in_b.end && a[i + size] == b[j + size] {
            size += 1;
        }
        if size > 0 {
            matched += size;
            pending
                .extend([(in_a.start..i, in_b.start..j), (i + size..in_a.end, j + size..in_b.end)]);
        }
    }
    if a.len() + b.len() == 0 { 1.0 } else { 2.0 * matched as f64 / (a.len() + b.len()) as f64 }
}

/// Its start in each text, and its length. Of several, the first.
fn longest_run(
    a: &[char],
    places: &HashMap<char, Vec<usize>>,
    in_a: &Range<usize>,
    in_b: &Range<usize>,
) -> (usize, usize, usize) {
    let (mut best, mut before) = ((in_a.start, in_b.start, 0), HashMap::new());
    for i in in_a.clone() {
        let mut ending_here = HashMap::new();
        for &j in places.get(&a[i]).into_iter().flatten().filter(|j| in_b.contains(*j)) {
            let size = before.get(&j).unwrap_or(&0) + 1;
            ending_here.insert(j + 1, size);
            if size > best.2 {
                best = (i + 1 - size, j + 1 - size, size);
            }
        }
        before = ending_here;
    }
    best
}

#[cfg(test)]
mod tests {
    use super::ratio;

    #[test]
    fn common_characters_of_a_long_text_start_no_match() {
        assert_eq!((ratio("abcd", "abce"), ratio("tide", "diet")), (0.75, 0.25));
        let long = "ab".repeat(100);
        assert_eq!((ratio(&long, &long), ratio(&format!("x{long}"), &long)), (1.0, 0.0));
    }
}

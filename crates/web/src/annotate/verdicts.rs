//! The exercise of grading again what a judge graded, without seeing the model's name or the verdict.

use std::path::{Path, PathBuf};

use evalsweep_core::Hasher;
use evalsweep_results::{Row, stats::fleiss};
use evalsweep_tasks::{Form, Ruling, Section, Sheet};
use serde_json::{Map, Value, json};

use super::{
    Error, Exercise, Result,
    answer_file::{Subject, VerdictOn},
    session::picked,
};

const GRADES: [(&str, f64); 3] = [("Correct", 1.0), ("Partly correct", 0.5), ("Incorrect", 0.0)];

pub struct Verdicts(Vec<(Row, Ruling)>);

impl Verdicts {
    /// Those on a seeded sample of the output folder's units. Blocks.
    pub fn read(dir: &Path, data: Option<PathBuf>, sample: usize) -> Result<Self> {
        Ok(Self(evalsweep_client::rulings(dir, data, sample)?))
    }

    fn at(&self, index: usize) -> Result<&(Row, Ruling)> {
        self.0.get(index).ok_or(Error::NoSheet(index))
    }
}

fn grade(reply: &str) -> Option<f64> {
    GRADES.get(picked(reply)?).map(|(_, grade)| *grade)
}

impl Exercise for Verdicts {
    fn subjects(&self) -> Vec<Subject> {
        let subject = |(row, ruling): &(Row, Ruling)| Subject {
            row: row.row,
            verdict: Some(VerdictOn {
                dataset: row.dataset.clone(),
                model: row.model.clone(),
                context_mode: row.context_mode.clone(),
                sweep: row.sweep.clone(),
                seed: row.seed,
                part: ruling.part.to_owned(),
            }),
        };
        self.0.iter().map(subject).collect()
    }

    fn sheet(&mut self, index: usize) -> Result<Sheet> {
        let Ruling { rubric, question, reference, answer, .. } = self.at(index)?.1.clone();
        let stamp = Hasher::new("verdict").text(&reference).text(&answer).finish();
        let parts = [("Question", question), ("Reference", reference), ("Answer", answer)];
        let sections = parts.into_iter().map(|(heading, text)| Section {
            id: None,
            heading: heading.into(),
            entries: vec![(String::new(), text)],
        });
        Ok(Sheet {
            introduction: String::new(),
            history: sections.collect(),
            question: rubric,
            request: "How do you grade the answer?".into(),
            form: Form::Choice { options: GRADES.map(|(name, _)| name.to_owned()).into() },
            stamp,
        })
    }

    fn notes(&mut self, index: usize, reply: &str) -> Result<Map<String, Value>> {
        let (row, ruling) = self.at(index)?;
        let notes = [
            ("grade", json!(grade(reply))),
            ("judge", json!(row.tags.get("judge"))),
            ("judge_grade", json!(ruling.grade)),
        ];
        Ok(notes.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    fn conclusion(&self, replies: &[Option<&str>]) -> Option<String> {
        let graded = self.0.iter().zip(replies);
        let pairs: Vec<[f64; 2]> = graded
            .filter_map(|((_, ruling), reply)| Some([grade((*reply)?)?, ruling.grade]))
            .collect();
        let labels: Vec<Vec<u64>> =
            pairs.iter().map(|pair| pair.map(f64::to_bits).into()).collect();
        let kappa = fleiss(&labels)?;
        let [own, judges] =
            [0, 1].map(|who| pairs.iter().map(|pair| pair[who]).sum::<f64>() / pairs.len() as f64);
        Some(format!(
            "You and the judge agree on {:.1}%; κ is {kappa}. Your mean grade is {own:.2}, and the \
             judge's {judges:.2}.",
            100.0 * kappa.observed
        ))
    }
}

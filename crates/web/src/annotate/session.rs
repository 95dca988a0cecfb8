//! An exercise, and one person's answers to it.

use std::path::Path;

use evalsweep_core::Hasher;
use evalsweep_tasks::{Form, Sheet};
use serde_json::{Map, Value, json};

use super::{
    Error, Result,
    answer_file::{AnswerFile, Subject},
};

/// Sheets to fill in, known by their place in the list.
pub trait Exercise: Send {
    fn subjects(&self) -> Vec<Subject>;

    fn sheet(&mut self, index: usize) -> Result<Sheet>;

    /// What a saved line says besides the reply.
    fn notes(&mut self, index: usize, reply: &str) -> Result<Map<String, Value>>;

    /// What the replies come to, one for each sheet.
    fn conclusion(&self, _replies: &[Option<&str>]) -> Option<String> {
        None
    }
}

pub struct Session {
    title: String,
    exercise: Box<dyn Exercise>,
    subjects: Vec<Subject>,
    answers: AnswerFile,
}

impl Session {
    /// Goes on from the answers in `dir/NAME.jsonl`.
    pub fn open(title: &str, exercise: Box<dyn Exercise>, dir: &Path, name: &str) -> Result<Self> {
        let (subjects, answers) = (exercise.subjects(), AnswerFile::open(dir, name)?);
        let mut session = Self { title: format!("{title} · {name}"), exercise, subjects, answers };
        for (index, subject) in session.subjects.iter().enumerate() {
            if let Some(line) = session.answers.get(subject)
                && line.sheet != session.exercise.sheet(index)?.stamp
            {
                return Err(Error::Stale { path: session.answers.path, row: subject.row });
            }
        }
        Ok(session)
    }

    pub fn file(&self) -> &Path {
        &self.answers.path
    }

    fn replies(&self) -> Vec<Option<&str>> {
        self.subjects
            .iter()
            .map(|subject| Some(self.answers.get(subject)?.reply.as_str()))
            .collect()
    }

    /// How far the person is, and what their answers come to.
    pub fn standing(&self) -> String {
        let replies = self.replies();
        let skipped = replies.iter().filter(|reply| **reply == Some("")).count();
        let answered = replies.iter().flatten().count() - skipped;
        let counts = format!("{answered} of {} answered, {skipped} skipped.", replies.len());
        self.exercise.conclusion(&replies).map_or(counts.clone(), |more| format!("{counts} {more}"))
    }

    pub(crate) fn progress(&self) -> Value {
        let done: Vec<bool> = self.replies().iter().map(Option::is_some).collect();
        // Any earlier, it would tell what the judge said of the sheet before.
        let standing = done.iter().all(|done| *done).then(|| self.standing());
        json!({"title": self.title, "done": done, "standing": standing})
    }

    pub(crate) fn sheet(&mut self, index: usize) -> Result<Value> {
        let subject = self.subjects.get(index).ok_or(Error::NoSheet(index))?;
        let reply = self.answers.get(subject).map(|line| &line.reply);
        let sheet = self.exercise.sheet(index)?;
        Ok(json!({"id": self.id(subject, &sheet), "sheet": sheet, "reply": reply}))
    }

    /// Names a sheet whatever its place, which another `--sample` changes.
    fn id(&self, subject: &Subject, sheet: &Sheet) -> String {
        Hasher::new("sheet")
            .text(&self.title)
            .json(subject)
            .digest(sheet.stamp)
            .finish()
            .to_string()
    }

    /// An empty reply is a skip. `shown` is the id of the sheet that the person saw.
    pub(crate) fn save(&mut self, index: usize, shown: Option<&str>, reply: &str) -> Result<Value> {
        let subject = self.subjects.get(index).ok_or(Error::NoSheet(index))?.clone();
        let (sheet, reply) = (self.exercise.sheet(index)?, reply.trim());
        if shown.is_some_and(|id| id != self.id(&subject, &sheet)) {
            return Err(Error::OtherSheet);
        }
        if let Form::Choice { options } = &sheet.form
            && !reply.is_empty()
            && picked(reply).is_none_or(|index| index >= options.len())
        {
            return Err(Error::NoOption);
        }
        let notes = self.exercise.notes(index, reply)?;
        self.answers.put(subject, sheet.stamp, reply.to_owned(), notes)?;
        Ok(self.progress())
    }
}

/// The index of the option whose letter the reply is.
pub(crate) fn picked(reply: &str) -> Option<usize> {
    ('A'..='Z').position(|letter| reply.chars().eq([letter]))
}

//! A task file's templates, which make an item of a row's variables.

use evalsweep_core::{History, Item, Role, Speaker};
use serde_json::{Value, json};

use super::{
    Body,
    definition::Definition,
    examples::Examples,
    key::{self, Reading},
    shapes,
};
use crate::{
    scorers::{self, Scorer},
    template::{Template, with_variables},
};
use evalsweep_datasets::{as_text, literal};

/// A program that scores gets a larger row without its long fields, which would be stored with each item.
const MAX_ROW_BYTES: usize = 64 << 10;
const MAX_FIELD_BYTES: usize = 16 << 10;

/// A key's template. Its errors name the key.
struct Field {
    key: String,
    template: Template,
}

impl Field {
    fn new(key: &str, source: &str) -> Result<Self, String> {
        let template = Template::keeping_type(source).map_err(|why| format!("`{key}`: {why}"))?;
        Ok(Self { key: key.into(), template })
    }

    fn read<T>(
        &self,
        row: &minijinja::Value,
        shape: impl Fn(Value) -> Result<T, String>,
    ) -> Result<T, String> {
        self.template.evaluate(row).and_then(shape).map_err(|why| format!("`{}`: {why}", self.key))
    }

    fn text(&self, row: &minijinja::Value) -> Result<String, String> {
        self.read(row, |value| Ok(shown(value)))
    }
}

fn shown(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        value => as_text(value.clone()).unwrap_or_else(|| value.to_string()),
    }
}

pub struct Templates {
    question: Field,
    expected: Option<Field>,
    examples_by: Option<Field>,
    example_answer: Option<Field>,
    options: Vec<Field>,
    history: Option<Field>,
    id: Option<Field>,
    cluster: Option<Field>,
    dates: Option<Field>,
    request: Option<Field>,
    rubric: Option<Field>,
    matching: Option<Field>,
    passage_bytes: Option<usize>,
    /// Whether the scorer is a program that is sent the row.
    sends_row: bool,
    /// The names that `each` gives.
    entries: Vec<String>,
    facts: Vec<(String, Field)>,
    tags: Vec<(String, Field)>,
    pub scorer: &'static dyn Scorer,
}

impl Templates {
    pub fn new(file: &Definition) -> Result<Self, String> {
        let optional = |key, source: &Option<String>| {
            source.as_ref().map(|it| Field::new(key, it)).transpose()
        };
        let table = |key: &str, sources: &std::collections::BTreeMap<String, String>| {
            let field = |(name, source): (&String, &String)| {
                Ok((name.clone(), Field::new(&format!("{key}.{name}"), source)?))
            };
            sources.iter().map(field).collect::<Result<Vec<_>, String>>()
        };
        let scorer = scorers::find(&file.settings.scorer)?;
        if scorer.is_choice() && file.options.is_none() {
            return Err("the scorer `choice` needs `options`".into());
        }
        if file.matching.as_deref().is_some_and(|it| it != "any") && !scorer.can_match_all() {
            return Err("`match` is for the scorers `contains`, `substring` and `f1`".into());
        }
        let options = file.option_templates().into_iter().map(|it| Field::new("options", it));
        Ok(Self {
            question: Field::new("question", &file.question)?,
            expected: optional(
                "expected",
                &Some(file.expected.clone()).filter(|it| !it.is_empty()),
            )?,
            examples_by: optional("examples_by", &file.examples_by)?,
            example_answer: optional("example_answer", &file.example_answer)?,
            options: options.collect::<Result<_, _>>()?,
            history: optional("history", &file.history)?,
            id: optional("id", &file.id)?,
            cluster: optional("cluster", &file.cluster)?,
            dates: optional("dates", &file.dates)?,
            request: optional("request", &file.request)?,
            rubric: optional(
                "rubric",
                &file.settings.rubric.clone().filter(|it| it.contains("{{") || it.contains("{%")),
            )?,
            matching: optional("match", &file.matching)?,
            passage_bytes: file.passage_bytes,
            sends_row: Role::of_program(&file.settings.scorer).is_some() && file.facts.is_empty(),
            entries: file
                .each
                .iter()
                .filter_map(|it| Some(it.split_whitespace().next()?.to_owned()))
                .collect(),
            facts: table("facts", &file.facts)?,
            tags: table("tags", &file.tags)?,
            scorer,
        })
    }

    /// As the row has it. `None` if the task expects no answer.
    pub fn expected(&self, row: &minijinja::Value) -> Result<Option<Value>, String> {
        self.expected.as_ref().map(|field| field.read(row, Ok)).transpose()
    }

    pub fn question_text(&self, row: &minijinja::Value) -> String {
        self.question.text(row).unwrap_or_default()
    }

    /// Says what of the row a prompt would hold as JSON.
    pub fn raw_objects(&self, row: &minijinja::Value) -> Option<String> {
        let value = |field: &Field| {
            let value = field.read(row, Ok).ok()?;
            Some(value.as_str().and_then(literal).unwrap_or(value))
        };
        let is_object = |it: &Value| {
            it.is_object() || it.as_array().is_some_and(|list| list.iter().any(Value::is_object))
        };
        if value(&self.question).is_some_and(|it| is_object(&it) && shapes::chat(&it).is_none()) {
            return Some("the question is an object".into());
        }
        let history = self.history.as_ref().and_then(value)?;
        let fields = history
            .as_array()?
            .iter()
            .filter(|it| shapes::text_of(it).is_none())
            .find_map(Value::as_object)?;
        Some(format!(
            "the history holds objects ({})",
            Vec::from_iter(fields.keys().map(String::as_str)).join(", ")
        ))
    }

    pub fn example_group(&self, row: &minijinja::Value) -> Result<Option<String>, String> {
        self.examples_by.as_ref().map(|field| field.text(row)).transpose()
    }

    pub fn example_answer(
        &self,
        row: &minijinja::Value,
        right: &str,
    ) -> Result<Option<String>, String> {
        let row = with_variables(row, [("right_answer".to_owned(), right.into())]);
        self.example_answer
            .as_ref()
            .map(|field| Ok(field.text(&row)?.trim_end().to_owned()))
            .transpose()
    }

    pub fn item(
        &self,
        row: &minijinja::Value,
        history: History,
        reading: Reading,
        examples: &Examples,
    ) -> Result<Item, String> {
        let text =
            |field: &Option<Field>| field.as_ref().map_or(Ok(String::new()), |it| it.text(row));
        let tags = self.tags.iter().map(|(name, field)| Ok((name.clone(), field.text(row)?)));
        let wants_all = match text(&self.matching)?.as_str() {
            "all" => true,
            "any" | "" => false,
            other => return Err(format!("`match` is {other:?}, but must be \"any\" or \"all\"")),
        };
        let (body, group) = (self.body(row, reading)?, self.example_group(row)?);
        let body = Body {
            introduction: examples.introduction_of(&body, &history, group.as_deref())?,
            has_example_group: group.is_some(),
            request: text(&self.request)?,
            rubric: text(&self.rubric)?,
            facts: self.facts(row)?,
            wants_all,
            ..body
        };
        Ok(Item {
            body: json!(body),
            id: text(&self.id)?,
            cluster: text(&self.cluster)?,
            tags: tags.collect::<Result<_, String>>()?,
            history,
        })
    }

    /// What the scorer is told besides the reply.
    fn facts(&self, row: &minijinja::Value) -> Result<Value, String> {
        if !self.sends_row {
            let facts =
                self.facts.iter().map(|(name, field)| Ok((name.clone(), field.read(row, Ok)?)));
            let facts = facts.collect::<Result<serde_json::Map<_, _>, String>>()?;
            return Ok(if facts.is_empty() { Value::Null } else { facts.into() });
        }
        let variable = |name: &str| json!(row.get_attr(name).unwrap_or_default());
        let Value::Object(mut fields) = variable(crate::template::AS_WRITTEN) else {
            return Ok(Value::Null);
        };
        fields.extend(self.entries.iter().map(|name| (name.clone(), variable(name))));
        if json!(fields).to_string().len() > MAX_ROW_BYTES {
            fields.retain(|_, value| value.to_string().len() <= MAX_FIELD_BYTES);
        }
        Ok(fields.into())
    }

    pub fn history_templates(&self) -> impl Iterator<Item = &Template> {
        self.history.iter().chain(&self.dates).map(|field| &field.template)
    }

    pub fn history(&self, row: &minijinja::Value) -> Result<History, String> {
        let Some(field) = &self.history else { return Ok(History::new()) };
        let history = field.read(row, |value| shapes::history(value, self.passage_bytes))?;
        match &self.dates {
            Some(dates) => dates.read(row, |dates| shapes::dated(&history, dates)),
            None => Ok(history),
        }
    }

    pub fn options(&self, row: &minijinja::Value) -> Result<shapes::Options, String> {
        match self.options.as_slice() {
            [] => Ok(shapes::Options::default()),
            [all] => all.read(row, shapes::Options::new),
            each => {
                let texts =
                    each.iter().map(|field| field.text(row)).collect::<Result<Vec<_>, _>>()?;
                shapes::Options::new(json!(texts)).map_err(|why| format!("`options`: {why}"))
            }
        }
    }

    pub fn body(&self, row: &minijinja::Value, reading: Reading) -> Result<Body, String> {
        let (lead, question) = self.question.read(row, |value| match shapes::chat(&value) {
            None => Ok((Vec::new(), shown(value).trim().to_owned())),
            Some(mut chat) => match chat.pop() {
                Some((Speaker::User, last)) => Ok((chat, last)),
                _ => Err("a chat must end with the user's turn".into()),
            },
        })?;
        if question.is_empty() {
            return Err("`question` is empty".into());
        }
        let options = self.options(row)?;
        let answers = |value: Value| {
            let list = key::list_in(&value).filter(|_| reading == Reading::List);
            shapes::answers(list.map_or(value, Value::Array), self.scorer)
        };
        let (correct, expected) = match &self.expected {
            None => (None, Vec::new()),
            Some(field) if self.scorer.is_choice() => {
                (Some(field.read(row, |value| reading.option(value, &options))?), Vec::new())
            }
            Some(field) => (None, field.read(row, answers)?),
        };
        Ok(Body { question, options: options.texts, correct, expected, lead, ..Body::default() })
    }
}

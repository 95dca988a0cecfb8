//! Makes items of a dataset's rows by a task's templates, after a look at all of them.

use evalsweep_grid::{History, Item, TaskSpec};
use serde_json::{Value, json};

use super::{
    Body, KIND, TaskFile,
    columns::Columns,
    definition::Definition,
    key::{self, Evidence, Reading, Settled},
    shapes,
};
use crate::{
    DatasetError,
    benchmarks::Reader,
    files::{Layout, Record, Row, as_text},
    question::{Question, letter, paragraphs},
    scorers::{self, Scorer},
    template::{Template, variables},
};

/// With no `definition`, the columns must be obvious. `blame` says where a fault of the task lies.
pub fn reader(
    definition: Option<Definition>,
    data: &Layout,
    blame: impl Fn(String) -> DatasetError,
) -> Result<Reader, DatasetError> {
    // A row that cannot be read is reported when its turn comes, if the run goes that far.
    let records = || Ok::<_, DatasetError>(data.clone().records()?.map_while(Result::ok));
    let columns = Columns::of(records()?.map(|record| record.row));
    let mut task = definition.map_or_else(|| columns.definition(), Ok).map_err(&blame)?;
    let templates = Templates::new(&task).map_err(&blame)?;
    let rows = records()?.map(|Record { row, place }| (row, place));
    let (reading, doubt) =
        templates.settle(task.expected_is, rows).map_err(|(place, problem)| match place {
            Some(place) => place.error(problem),
            None => blame(problem),
        })?;
    let examples = Examples::new(&task, &templates).map_err(&blame)?;
    let warnings = columns.overlooked(&task).into_iter().chain(doubt).collect();
    let description = describe(&task, &columns, reading);

    task.settings.introduction = examples.introduction(|_| true);
    task.settings.tags = task.tags.into_keys().collect();
    let settings = json!(TaskFile::new(task.settings).map_err(&blame)?.settings);
    let read = Box::new(move |row| templates.item(row, reading, &examples));
    Ok(Reader { task: TaskSpec { kind: KIND.into(), settings }, description, warnings, read })
}

fn describe(task: &Definition, columns: &Columns, reading: Reading) -> String {
    let from = |templates: &[&str]| {
        let names = Vec::from_iter(columns.named_in(templates).map(|name| format!("`{name}`")));
        match (templates, names.as_slice()) {
            ([], _) => "none".to_owned(),
            (_, []) => "the task's own".to_owned(),
            _ => names.join(" + "),
        }
    };
    let is_plain = reading == Reading::Text && task.settings.scorer != "choice";
    let read_as = if is_plain { String::new() } else { format!(" ({})", reading.describe()) };
    format!(
        "question {}, answer {}{read_as}, options {}, history {}, scorer {}",
        from(&[&task.question]),
        from(&[&task.expected]),
        from(&task.option_templates()),
        from(task.history.as_deref().as_slice()),
        task.settings.scorer
    )
}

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
        self.read(row, |value| match value {
            Value::Null => Ok(String::new()),
            value => Ok(as_text(value.clone()).unwrap_or_else(|| value.to_string())),
        })
    }
}

struct Templates {
    question: Field,
    expected: Field,
    options: Vec<Field>,
    history: Option<Field>,
    id: Option<Field>,
    cluster: Option<Field>,
    tags: Vec<(String, Field)>,
    scorer: &'static dyn Scorer,
}

impl Templates {
    fn new(file: &Definition) -> Result<Self, String> {
        let optional = |key, source: &Option<String>| {
            source.as_ref().map(|it| Field::new(key, it)).transpose()
        };
        let tag = |(name, source): (&String, &String)| {
            Ok::<_, String>((name.clone(), Field::new(&format!("tags.{name}"), source)?))
        };
        let scorer = scorers::find(&file.settings.scorer)?;
        if scorer.is_choice() && file.options.is_none() {
            return Err("the scorer `choice` needs `options`".into());
        }
        let options = file.option_templates().into_iter().map(|it| Field::new("options", it));
        Ok(Self {
            question: Field::new("question", &file.question)?,
            expected: Field::new("expected", &file.expected)?,
            options: options.collect::<Result<_, _>>()?,
            history: optional("history", &file.history)?,
            id: optional("id", &file.id)?,
            cluster: optional("cluster", &file.cluster)?,
            tags: file.tags.iter().map(tag).collect::<Result<_, _>>()?,
            scorer,
        })
    }

    /// How these rows' answers are read, unless the task has said.
    fn settle<P: Clone>(
        &self,
        said: Option<Reading>,
        rows: impl Iterator<Item = (Row, P)>,
    ) -> Result<Settled, (Option<P>, String)> {
        if let Some(reading) = said {
            return Ok((reading, None));
        }
        let mut evidence = Evidence::new();
        for (row, place) in rows {
            let row = variables(row);
            let (Ok(expected), Ok(options)) = (self.expected.read(&row, Ok), self.options(&row))
            else {
                break;
            };
            match self.scorer.is_choice() {
                true => evidence.add_choice(expected, &options, &place),
                false => evidence.add_text(&expected),
            }
        }
        match self.scorer.is_choice() {
            true => evidence.of_choices(),
            false => Ok(evidence.of_texts(self.scorer.check("[1, 2]").is_err())),
        }
    }

    fn item(&self, row: Row, reading: Reading, examples: &Examples) -> Result<Item, String> {
        let row = variables(row);
        let text =
            |field: &Option<Field>| field.as_ref().map_or(Ok(String::new()), |it| it.text(&row));
        let tags = self.tags.iter().map(|(name, field)| Ok((name.clone(), field.text(&row)?)));
        let (body, history) = (self.body(&row, reading)?, self.history(&row)?);
        Ok(Item {
            body: json!(Body { introduction: examples.without(&body, &history), ..body }),
            id: text(&self.id)?,
            cluster: text(&self.cluster)?,
            tags: tags.collect::<Result<_, String>>()?,
            history,
        })
    }

    fn history(&self, row: &minijinja::Value) -> Result<History, String> {
        self.history.as_ref().map_or(Ok(History::new()), |field| field.read(row, shapes::history))
    }

    fn options(&self, row: &minijinja::Value) -> Result<shapes::Options, String> {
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

    fn body(&self, row: &minijinja::Value, reading: Reading) -> Result<Body, String> {
        let question = self.question.text(row)?.trim().to_owned();
        if question.is_empty() {
            return Err("`question` is empty".into());
        }
        let options = self.options(row)?;
        let answers = |value: Value| {
            let list = key::list_in(&value).filter(|_| reading == Reading::List);
            shapes::answers(list.map_or(value, Value::Array), self.scorer)
        };
        let (correct, expected) = match self.scorer.is_choice() {
            true => (
                Some(self.expected.read(row, |value| reading.option(value, &options))?),
                Vec::new(),
            ),
            false => (None, self.expected.read(row, answers)?),
        };
        Ok(Body { question, options: options.texts, correct, expected, introduction: None })
    }
}

/// A task's introduction and worked examples.
struct Examples {
    opening: String,
    shots: usize,
    /// Those to show, and then any spare.
    all: Vec<Example>,
}

struct Example {
    question: String,
    /// Sorted.
    options: Vec<String>,
    history: History,
    shown: String,
}

impl Examples {
    fn new(task: &Definition, templates: &Templates) -> Result<Self, String> {
        let settled =
            templates.settle(task.expected_is, task.examples.iter().map(|row| (row.clone(), ())));
        let (reading, _) = settled.map_err(|(_, problem)| format!("`examples`: {problem}"))?;
        let example = |row: &Row| {
            let row = variables(row.clone());
            let Body { question, mut options, correct, expected, .. } =
                templates.body(&row, reading)?;
            let answer = correct.map(|index| letter(index).into()).or(expected.into_iter().next());
            let asked = Question {
                text: question.clone(),
                options: options.clone(),
                ..Question::default()
            };
            let shown = format!(
                "<example>\n{}\n\nAnswer: {}\n</example>",
                asked.in_full(),
                answer.unwrap_or_default()
            );
            options.sort();
            Ok::<_, String>(Example {
                question,
                options,
                history: templates.history(&row).unwrap_or_default(),
                shown,
            })
        };
        let mut all = Vec::new();
        for (number, row) in task.examples.iter().enumerate() {
            match example(row) {
                Ok(example) => all.push(example),
                Err(why) if number < task.shots => return Err(format!("example {number}: {why}")),
                Err(_) => {}
            }
        }
        Ok(Self { opening: task.settings.introduction.clone(), shots: task.shots, all })
    }

    fn introduction(&self, allowed: impl Fn(&Example) -> bool) -> String {
        let shown = self.all.iter().filter(|it| allowed(it)).take(self.shots);
        shown
            .fold(self.opening.clone(), |text, example| paragraphs([text.as_str(), &example.shown]))
    }

    /// An introduction of its own, for an item that would be shown its own answer.
    fn without(&self, item: &Body, history: &History) -> Option<String> {
        let is_it = |example: &Example| {
            example.question == item.question
                && example
                    .options
                    .iter()
                    .eq(std::collections::BinaryHeap::from_iter(&item.options).into_sorted_vec())
                && (example.history.is_empty() || example.history == *history)
        };
        self.all.iter().take(self.shots).any(is_it).then(|| self.introduction(|it| !is_it(it)))
    }
}

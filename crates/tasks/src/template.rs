//! Users' Jinja templates: strict about names, bounded in work, and with no access to files.

use std::io;

use evalsweep_core::text::suggestion;
use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value, value::Serde,
};

use crate::answers::pattern;
use evalsweep_datasets::{Row, plain_name};

pattern!(COLUMN, r#"\brow\[(?:"([^"]*)"|'([^']*)')\](\s*\|\s*d(?:efault)?\b)?"#);

const NAME: &str = "template";
/// The variable that holds the row with its own names only, and its nulls.
pub const AS_WRITTEN: &str = "_row";
/// Instructions that one rendering may take.
const FUEL: u64 = 5_000_000;
const MAX_OUTPUT_BYTES: usize = 128 << 20;
/// The compiler recurses on each operator, filter and index of an expression.
const MAX_TAG_BYTES: usize = 2000;

pub struct Template {
    environment: Environment<'static>,
    /// Whether its output is a value written as JSON.
    gives_json: bool,
}

impl Template {
    pub fn new(source: &str) -> Result<Self, String> {
        let is_long = |(open, close)| {
            let tag = |rest: &str| rest.find(close).unwrap_or_default();
            source.split(open).skip(1).any(|rest| tag(rest) > MAX_TAG_BYTES)
        };
        if [("{{", "}}"), ("{%", "%}")].into_iter().any(is_long) {
            return Err(format!("an expression is longer than {MAX_TAG_BYTES} bytes; split it"));
        }
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(FUEL));
        environment.add_filter("parsed", |value: Value| {
            value
                .as_str()
                .and_then(evalsweep_datasets::literal)
                .map_or(value, |it| Serde(it).into())
        });
        environment.set_formatter(|out, state, value| match value.is_none() {
            true => {
                Err(Error::new(ErrorKind::UndefinedError, "a missing or null value is printed"))
            }
            false => minijinja::escape_formatter(out, state, value),
        });
        environment
            .add_template_owned(NAME, source.to_owned())
            .map_err(|error| describe(&error))?;
        Ok(Self { environment, gives_json: false })
    }

    /// As [`Self::new`], but a template that is one `{{ expression }}` keeps that value's type.
    pub fn keeping_type(source: &str) -> Result<Self, String> {
        let text = Self::new(source)?;
        let inner = source.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        let Some(expression) = inner.filter(|inner| !inner.contains("}}")) else { return Ok(text) };
        // An undefined value is printed, which is an error, where `tojson` would make it null.
        let typed = format!(
            "{{% set _v = {expression} %}}{{{{ _v if _v is undefined else _v | tojson }}}}"
        );
        Ok(Self::new(&typed).map_or(text, |typed| Self { gives_json: true, ..typed }))
    }

    pub fn evaluate(&self, names: &Value) -> Result<serde_json::Value, String> {
        let text = self.render(names)?;
        match self.gives_json {
            true => serde_json::from_str(&text).map_err(|error| error.to_string()),
            false => Ok(text.into()),
        }
    }

    pub fn source(&self) -> String {
        self.environment.get_template(NAME).map(|it| it.source().to_owned()).unwrap_or_default()
    }

    pub fn uses(&self, name: &str) -> bool {
        self.environment
            .get_template(NAME)
            .is_ok_and(|it| it.undeclared_variables(false).contains(name))
    }

    /// `names` is a map of the template's variables.
    pub fn render(&self, names: &Value) -> Result<String, String> {
        let template = self.environment.get_template(NAME).map_err(|error| describe(&error))?;
        let mut output = Output(Vec::new());
        let rendered = template.render_captured_to(names.clone(), &mut output);
        rendered.map(|_| String::from_utf8(output.0).unwrap_or_default()).map_err(|error| {
            if error.kind() == ErrorKind::WriteFailure {
                return format!("it writes more than {} MB", MAX_OUTPUT_BYTES >> 20);
            }
            let known = names.try_iter().into_iter().flatten().map(|name| name.to_string());
            let known: Vec<String> = known.collect();
            let is_global =
                |name: &str| self.environment.globals().any(|(global, _)| global == name);
            let columns = COLUMN.captures_iter(template.source()).filter(|it| it.get(3).is_none());
            let columns =
                columns.filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str().to_owned()));
            let used = template.undeclared_variables(false).into_iter().chain(columns);
            match used.filter(|name| !known.contains(name) && !is_global(name)).min() {
                Some(name) if error.kind() != ErrorKind::OutOfFuel => {
                    let hint = suggestion(&name, known.iter().map(String::as_str));
                    format!("the field `{name}` is missing or null{hint}")
                }
                _ => describe(&error),
            }
        })
    }
}

struct Output(Vec<u8>);

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.len() + bytes.len() > MAX_OUTPUT_BYTES {
            true => Err(io::ErrorKind::FileTooLarge.into()),
            false => self.0.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A row's fields by name and by plain name, and all of them as `row`, for names that are not identifiers.
pub fn variables(row: Row) -> Value {
    let written: Vec<(String, Value)> =
        row.into_iter().map(|(name, it)| (name, Serde(it).into())).collect();
    // Null is left out, so that using it is an error and not the word "None".
    let fields = Vec::from_iter(written.iter().filter(|(_, value)| !value.is_none()).cloned());
    let plain = fields.iter().map(|(name, value)| (plain_name(name), value.clone()));
    // Of two equal names the later wins.
    let fields: Vec<_> = plain.chain(fields.iter().cloned()).collect();
    let whole = ("row".to_owned(), Value::from_pairs(fields.clone()));
    Value::from_pairs(
        [whole, (AS_WRITTEN.to_owned(), Value::from_pairs(written))].into_iter().chain(fields),
    )
}

pub fn with_variables(names: &Value, more: impl IntoIterator<Item = (String, Value)>) -> Value {
    let known = names.as_object().and_then(|it| it.try_iter_pairs()).into_iter().flatten();
    Value::from_pairs(known.chain(more.into_iter().map(|(name, value)| (name.into(), value))))
}

fn describe(error: &Error) -> String {
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!("{}{detail} (line {} of the template)", error.kind(), error.line().unwrap_or(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_guarded_field_may_be_missing() {
        let row = serde_json::from_str(r#"{"hint": null, "inner": {"hint": null}}"#).unwrap();
        let names = variables(row);
        let render = |source| Template::new(source).unwrap().render(&names);
        assert_eq!(render("a{{ hint if hint is defined }}b").unwrap(), "ab");
        for source in ["{{ hint }}", "{{ inner.hint }}", "{{ inner.other }}"] {
            assert!(render(source).is_err(), "{source}");
        }
    }
}

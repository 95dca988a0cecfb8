//! Users' Jinja templates: strict about names, bounded in work, and with no access to files.

use evalsweep_grid::text::suggestion;
use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value, value::Serde,
};

const NAME: &str = "template";
/// Instructions that one rendering may take.
const FUEL: u64 = 5_000_000;

pub struct Template {
    environment: Environment<'static>,
    /// Whether its output is a value written as JSON.
    gives_json: bool,
}

impl Template {
    pub fn new(source: &str) -> Result<Self, String> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(FUEL));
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

    pub fn uses(&self, name: &str) -> bool {
        self.environment
            .get_template(NAME)
            .is_ok_and(|it| it.undeclared_variables(false).contains(name))
    }

    /// `names` is a map of the template's variables.
    pub fn render(&self, names: &Value) -> Result<String, String> {
        let template = self.environment.get_template(NAME).map_err(|error| describe(&error))?;
        template.render(names.clone()).map_err(|error| {
            let known = names.try_iter().into_iter().flatten().map(|name| name.to_string());
            let known: Vec<String> = known.collect();
            let is_global =
                |name: &str| self.environment.globals().any(|(global, _)| global == name);
            let used = template.undeclared_variables(false).into_iter();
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

/// A row's fields by name, and all of them as `row`, for names that are not identifiers.
pub fn variables(row: crate::files::Row) -> Value {
    // Null is left out, so that using it is an error and not the word "None".
    let fields = row.into_iter().filter(|(_, value)| !value.is_null());
    let fields: Vec<(String, Value)> = fields.map(|(name, it)| (name, Serde(it).into())).collect();
    let whole = ("row".to_owned(), Value::from_pairs(fields.clone()));
    Value::from_pairs([whole].into_iter().chain(fields))
}

/// A list or map written as JSON, or as Python prints one into a CSV cell.
pub fn literal(text: &str) -> Option<serde_json::Value> {
    let text = Some(text.trim()).filter(|text| text.starts_with(['[', '{']))?;
    serde_json::from_str(text).ok().or_else(|| {
        let mut environment = Environment::empty();
        environment.set_fuel(Some(FUEL));
        let expression = environment.compile_expression(text).ok()?;
        let is_constant = expression.undeclared_variables(false).is_empty();
        let value = expression.eval(()).ok().filter(|_| is_constant)?;
        serde_json::to_value(value).ok().filter(|value| value.is_array() || value.is_object())
    })
}

fn describe(error: &Error) -> String {
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!("{}{detail} (line {} of the template)", error.kind(), error.line().unwrap_or(1))
}

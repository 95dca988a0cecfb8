//! Users' Jinja templates: strict about names, bounded in work, and with no access to files.

use evalsweep_grid::text::suggestion;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};

const NAME: &str = "template";
/// Instructions that one rendering may take.
const FUEL: u64 = 5_000_000;

pub struct Template(Environment<'static>);

impl Template {
    pub fn new(source: &str) -> Result<Self, String> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(FUEL));
        environment
            .add_template_owned(NAME, source.to_owned())
            .map_err(|error| describe(&error))?;
        Ok(Self(environment))
    }

    pub fn uses(&self, name: &str) -> bool {
        self.0.get_template(NAME).is_ok_and(|it| it.undeclared_variables(false).contains(name))
    }

    /// `names` is a map of the template's variables.
    pub fn render(&self, names: &Value) -> Result<String, String> {
        let template = self.0.get_template(NAME).map_err(|error| describe(&error))?;
        template.render(names.clone()).map_err(|error| {
            let known = names.try_iter().into_iter().flatten().map(|name| name.to_string());
            let known: Vec<String> = known.collect();
            let is_global = |name: &str| self.0.globals().any(|(global, _)| global == name);
            let used = template.undeclared_variables(false).into_iter();
            match used.filter(|name| !known.contains(name) && !is_global(name)).min() {
                Some(name) if error.kind() != ErrorKind::OutOfFuel => {
                    let hint = suggestion(&name, known.iter().map(String::as_str));
                    format!("there is no field `{name}`{hint}")
                }
                _ => describe(&error),
            }
        })
    }
}

fn describe(error: &Error) -> String {
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!("{}{detail} (line {} of the template)", error.kind(), error.line().unwrap_or(1))
}

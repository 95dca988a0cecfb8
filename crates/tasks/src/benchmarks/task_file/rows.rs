//! From a dataset's rows to its items' variables: `lookup`, `each` and `where`.

use std::{collections::HashMap, iter, sync::Arc};

use minijinja::{
    Value,
    value::{Object, Serde},
};
use parking_lot::Mutex;

use super::definition::{Definition, Lookup};
use crate::template::{Template, variables, with_variables};
use evalsweep_datasets::{DatasetError, Layout, Place, PlacedRow, Row, as_list, as_text};

/// One row may not make more items than this, so that a mistake is refused quickly.
const MAX_ITEMS_OF_ROW: usize = 100_000;

/// What one item is made from.
pub struct Source {
    pub variables: Value,
    pub place: Place,
    /// Counts the dataset's rows.
    pub row: usize,
}

pub struct Expander {
    each: Vec<(String, Template)>,
    condition: Option<Template>,
    lookups: Vec<(String, Arc<Table>)>,
}

impl Expander {
    pub fn new(task: &Definition) -> Result<Self, String> {
        let expression = |key: &str, source: &str, shape: &str| {
            let bare = source.trim().trim_start_matches("{{").trim_end_matches("}}");
            Template::keeping_type(&format!("{{{{ ({bare}){shape} }}}}"))
                .map_err(|why| format!("`{key}`: {why}"))
        };
        let level = |source: &String| {
            let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
            let (name, list) =
                (source.trim().split_once(" in ").filter(|(name, _)| is_name(name.trim()))).ok_or(
                    format!(
                        "`each`: write NAME in LIST, as in \"ask in asks\", and not {source:?}"
                    ),
                )?;
            Ok::<_, String>((name.trim().to_owned(), expression("each", list, "")?))
        };
        let lookup = |(name, lookup): (&String, &Lookup)| {
            Ok::<_, String>((
                name.clone(),
                Table::read(lookup).map_err(|why| format!("`lookup.{name}`: {why}"))?.into(),
            ))
        };
        Ok(Self {
            each: task.each.iter().map(level).collect::<Result<_, _>>()?,
            condition: task
                .condition
                .as_deref()
                .map(|it| expression("where", it, " | default(false)"))
                .transpose()?,
            lookups: task.lookup.iter().map(lookup).collect::<Result<_, _>>()?,
        })
    }

    /// Whether a template can differ between the items of one row.
    pub fn varies(&self, template: &Template) -> bool {
        self.each
            .iter()
            .any(|(name, _)| template.uses(name) || template.uses(&format!("{name}_index")))
    }

    /// `None` stands for an item that `where` leaves out.
    pub fn sources(
        self: Arc<Self>,
        data: &Layout,
    ) -> Result<
        impl Iterator<Item = Result<Option<Source>, DatasetError>> + Send + use<>,
        DatasetError,
    > {
        let of_row = move |(number, record): (usize, Result<PlacedRow, DatasetError>)| {
            let PlacedRow { row, place } = record?;
            let items = self
                .expand(row, place.file_tag())
                .map_err(|why| place.error(self.explained(why)))?;
            Ok(items.into_iter().map(move |it| {
                Ok(it.map(|variables| Source { variables, place: place.clone(), row: number }))
            }))
        };
        Ok(data.clone().records()?.enumerate().map(of_row).flat_map(|items| match items {
            Ok(items) => Box::new(items) as Box<dyn Iterator<Item = _> + Send>,
            Err(error) => Box::new(iter::once(Err(error))),
        }))
    }

    fn expand(&self, row: Row, file: String) -> Result<Vec<Option<Value>>, String> {
        self.entries(row, file)?
            .into_iter()
            .map(|item| Ok(self.keeps(&item)?.then_some(item)))
            .collect()
    }

    /// The row's items, before `where`.
    pub fn entries(&self, row: Row, file: String) -> Result<Vec<Value>, String> {
        let file = (!row.contains_key("file")).then(|| ("file".to_owned(), file.into()));
        let tables = self
            .lookups
            .iter()
            .map(|(name, table)| (name.clone(), Value::from_dyn_object(table.clone())));
        let mut items = vec![with_variables(&variables(row), tables.chain(file))];
        for (name, list) in &self.each {
            let mut deeper = Vec::new();
            for item in &items {
                let entries =
                    list.evaluate(item).and_then(|it| as_list(it).ok_or("it is no list".into()));
                let entries =
                    entries.map_err(|why| format!("`each`: what `{name}` runs over: {why}"))?;
                if deeper.len() + entries.len() > MAX_ITEMS_OF_ROW {
                    return Err(format!(
                        "`each` makes over {MAX_ITEMS_OF_ROW} items of it; split the row"
                    ));
                }
                deeper.extend(entries.into_iter().enumerate().map(|(index, entry)| {
                    with_variables(
                        item,
                        [
                            (name.clone(), Serde(entry).into()),
                            (format!("{name}_index"), index.into()),
                        ],
                    )
                }));
            }
            items = deeper;
        }
        Ok(items)
    }

    pub fn keeps(&self, item: &Value) -> Result<bool, String> {
        let Some(condition) = &self.condition else { return Ok(true) };
        let value = condition.evaluate(item).map_err(|why| format!("`where`: {why}"))?;
        // In a CSV, a switch is text.
        let is_off = value.as_str().is_some_and(|it| {
            ["false", "no", "0", "0.0", ""].contains(&&*it.trim().to_lowercase())
        });
        Ok(!is_off && Value::from(Serde(value)).is_true())
    }

    /// Jinja says only that something is undefined, and not that a lookup missed.
    pub fn explained(&self, problem: String) -> String {
        let missed = self.lookups.iter().find_map(|(name, table)| {
            let key = table.missed.lock().take()?;
            Some(format!(" (the lookup `{name}` has no {key:?})"))
        });
        problem + &missed.unwrap_or_default()
    }
}

/// Another file's rows by a key, read once.
#[derive(Debug, Default)]
struct Table {
    rows: HashMap<String, Value>,
    /// The latest key that was asked for, if it was not there.
    missed: Mutex<Option<String>>,
}

impl Table {
    fn read(lookup: &Lookup) -> Result<Self, String> {
        let mut table = Self::default();
        for record in lookup.layout().and_then(Layout::records).map_err(|it| it.to_string())? {
            let PlacedRow { row, place } = record.map_err(|it| it.to_string())?;
            let key = row.get(&lookup.key).cloned().and_then(as_text);
            let key =
                key.ok_or_else(|| place.error(format!("it has no `{}`", lookup.key)).to_string())?;
            let row = Value::from(Serde(row));
            if table
                .rows
                .insert(key.trim().to_owned(), row.clone())
                .is_some_and(|other| other != row)
            {
                return Err(place
                    .error(format!("another row is also {key:?}; keep one of them"))
                    .to_string());
            }
        }
        Ok(table)
    }
}

impl Object for Table {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = key.to_string();
        let found = self.rows.get(key.trim()).cloned();
        *self.missed.lock() = found.is_none().then_some(key);
        found
    }
}

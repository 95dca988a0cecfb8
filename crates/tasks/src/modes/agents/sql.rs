//! A model's SQL, run on one item's documents: read-only, and bounded in work and output.

use std::time::{Duration, Instant};

use rusqlite::{
    Connection, ErrorCode,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
    types::ValueRef,
};
use serde_json::{Map, Value};

/// Work is counted in SQLite's instructions, so that a replay sees the same result.
const MAX_INSTRUCTIONS: i32 = 2_000_000;
const INSTRUCTIONS_PER_CHECK: i32 = 50;
/// For the rare query whose few instructions are each slow.
const MAX_TIME: Duration = Duration::from_secs(3);
const MAX_VALUE_BYTES: i32 = 4 << 20;
const MAX_PATTERN_BYTES: i32 = 200;
const MAX_OUTPUT_BYTES: usize = 50_000;
/// Their results differ from run to run, or they reach outside.
const BARRED: [&str; 6] =
    ["random", "randomblob", "current_date", "current_time", "current_timestamp", "load_extension"];

// Date functions read the clock when they are given `now`, or no time at all.
crate::answers::pattern!(
    READS_CLOCK,
    r#"(?i)\b(?:date|time|datetime|julianday|unixepoch|strftime|timediff)\s*\((?:\s*\)|[^;]*?['"](?:now|localtime|utc|subsec\w*)['"])|"#,
    r"\bstrftime\s*\(\s*'[^']*'\s*\)"
);

/// `documents` are the table's rows: id, type and payload.
pub fn run<'a>(
    documents: impl Iterator<Item = (&'a str, &'a str, String)>,
    query: &str,
) -> Result<String, String> {
    if READS_CLOCK.is_match(query) {
        return Err("there is no clock; write the date itself".into());
    }
    let result = sandbox(documents).and_then(|database| select(&database, query));
    result.map_err(|error| match error.sqlite_error_code() {
        Some(ErrorCode::OperationInterrupted) => "the query takes too long".into(),
        Some(ErrorCode::AuthorizationForStatementDenied) => "only SELECT is allowed".into(),
        _ => error.to_string(),
    })
}

fn sandbox<'a>(
    documents: impl Iterator<Item = (&'a str, &'a str, String)>,
) -> rusqlite::Result<Connection> {
    let mut database = Connection::open_in_memory()?;
    database.execute_batch("CREATE TABLE documents(id TEXT, type TEXT, payload TEXT)")?;
    for document in documents {
        database.prepare_cached("INSERT INTO documents VALUES (?, ?, ?)")?.execute(document)?;
    }
    database.execute_batch("PRAGMA query_only = ON")?;
    database.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    database.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
    database.set_limit(Limit::SQLITE_LIMIT_COLUMN, 32)?;
    database.set_limit(Limit::SQLITE_LIMIT_LIKE_PATTERN_LENGTH, MAX_PATTERN_BYTES)?;
    database.authorizer(Some(authorize))?;
    let (started, mut left) = (Instant::now(), MAX_INSTRUCTIONS);
    let is_spent = move || {
        left -= INSTRUCTIONS_PER_CHECK;
        left < 0 || started.elapsed() > MAX_TIME
    };
    database.progress_handler(INSTRUCTIONS_PER_CHECK, Some(is_spent))?;
    Ok(database)
}

fn authorize(request: AuthContext<'_>) -> Authorization {
    match request.action {
        AuthAction::Function { function_name } if BARRED.contains(&function_name) => {
            Authorization::Deny
        }
        AuthAction::Select
        | AuthAction::Read { .. }
        | AuthAction::Recursive
        | AuthAction::Function { .. } => Authorization::Allow,
        _ => Authorization::Deny,
    }
}

fn select(database: &Connection, query: &str) -> rusqlite::Result<String> {
    let mut statement = database.prepare(query)?;
    let names: Vec<String> = statement.column_names().map(String::from).collect();
    let (mut rows, mut output) = (statement.query([])?, String::new());
    while let Some(row) = rows.next()? {
        let mut object = Map::new();
        for (index, name) in names.iter().enumerate() {
            object.insert(name.clone(), json(row.get_ref(index)?));
        }
        output += &format!("{}\n", Value::Object(object));
        if output.len() > MAX_OUTPUT_BYTES {
            output.truncate(output.floor_char_boundary(MAX_OUTPUT_BYTES));
            return Ok(output + "\n[The result is cut here. Select less.]");
        }
    }
    Ok(if output.is_empty() { "No rows.".into() } else { output })
}

fn json(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(query: &str) -> Result<String, String> {
        run([("a", "email", r#"{"to": ["x", "y"]}"#.to_owned())].into_iter(), query)
    }

    #[test]
    fn selects_reach_into_payloads() {
        let rows = query("SELECT value FROM documents, json_each(payload, '$.to');");
        assert_eq!(rows.unwrap(), "{\"value\":\"x\"}\n{\"value\":\"y\"}\n");
        assert_eq!(query("SELECT id FROM documents WHERE type = 'event'").unwrap(), "No rows.");
        assert!(
            query("SELECT nothing_such FROM documents").unwrap_err().contains("no such column")
        );
    }

    #[test]
    fn there_is_no_clock() {
        for sql in ["SELECT julianday('now')", "SELECT date()", "SELECT CURRENT_TIMESTAMP"] {
            assert!(query(sql).is_err(), "{sql}");
        }
        assert!(query("SELECT date('2026-01-31', '+1 day')").unwrap().contains("2026-02-01"));
    }

    #[test]
    fn nothing_else_is_allowed() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("other.db");
        let (attach, copy) = (format!("ATTACH {file:?} AS other"), format!("VACUUM INTO {file:?}"));
        let others = ["DELETE FROM documents", "PRAGMA query_only = OFF", "SELECT random()"];
        for sql in others.into_iter().chain([&*attach, &*copy, "SELECT 1; DROP TABLE documents"]) {
            assert!(query(sql).is_err(), "{sql}");
        }
        assert!(!file.exists());
    }

    #[test]
    fn work_and_output_are_bounded() {
        let endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";
        let counted = query(&format!("{endless} SELECT count(*) FROM n"));
        assert_eq!(counted.unwrap_err(), "the query takes too long");
        assert!(query(&format!("{endless} SELECT i FROM n")).unwrap().ends_with("Select less.]"));
        assert!(query("SELECT zeroblob(1000000000)").is_err());
    }
}

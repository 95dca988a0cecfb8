//! Reads DiscordChatExporter's CSV files.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use super::dates::{self, DateOrder, Moment};
use crate::{
    Error, Result,
    files::{has_extension, read_text},
};

const COLUMNS: [&str; 3] = ["Author", "Date", "Content"];
/// How far down the header may stand, under a title or a `sep=` line.
const HEADER_LINES: usize = 20;

pub struct Channel {
    pub name: String,
    /// Those that have text, oldest first.
    pub rows: Vec<Row>,
}

pub struct Row {
    pub author: String,
    pub content: String,
    pub at: Moment,
}

struct Export {
    path: PathBuf,
    /// Each row's line, and its [`COLUMNS`].
    rows: Vec<(u64, [String; 3])>,
}

/// The channels of a file, or of a folder's files, by name.
pub fn read(
    input: &Path,
    order: Option<DateOrder>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Channel>> {
    let exports: Vec<Export> =
        files(input)?.into_iter().map(Export::read).collect::<Result<_>>()?;
    let order = order.map_or_else(|| date_order(input, &exports, warnings), Ok)?;
    let mut pieces: BTreeMap<String, Vec<Channel>> = BTreeMap::new();
    for export in &exports {
        let stem = export.path.file_stem().unwrap_or_default().to_string_lossy();
        let name = stem.rsplit_once(" [part ").map_or(&*stem, |(name, _)| name);
        // A range of dates may follow the channel's id.
        let identity =
            name.rsplit_once("] (").map_or(name, |(start, _)| start).trim_end_matches(']');
        let piece = Channel { name: name.to_owned(), rows: export.dated_rows(order)? };
        pieces.entry(identity.to_owned()).or_default().push(piece);
    }
    Ok(pieces.into_values().filter_map(joined).collect())
}

fn files(input: &Path) -> Result<Vec<PathBuf>> {
    if !input.is_dir() {
        return Ok(vec![input.to_owned()]);
    }
    let entries = fs::read_dir(input).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|cause| Error::input(input, cause))?;
    let is_hidden =
        |path: &Path| path.file_name().is_some_and(|n| n.to_string_lossy().starts_with('.'));
    paths.retain(|path| has_extension(path, "csv") && !is_hidden(path));
    // So that part 9 comes before part 10.
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    match paths.is_empty() {
        true => Err(Error::input(input, "it holds no .csv file; export the channels as CSV")),
        false => Ok(paths),
    }
}

/// Puts a channel's files together. What two of them both hold counts once.
fn joined(mut pieces: Vec<Channel>) -> Option<Channel> {
    pieces.sort_by_key(|piece| piece.rows.first().map(|row| row.at.utc));
    let mut channel = pieces.into_iter().reduce(|mut channel, mut piece| {
        let start = piece.rows.first().map(|row| row.at.utc);
        let overlap = channel.rows.iter().filter(|row| Some(row.at.utc) >= start);
        let known: HashSet<_> =
            overlap.map(|row| (row.at.utc, &row.author, &row.content)).collect();
        piece.rows.retain(|row| !known.contains(&(row.at.utc, &row.author, &row.content)));
        channel.rows.extend(piece.rows);
        channel
    })?;
    channel.rows.retain(|row| !row.content.trim().is_empty());
    Some(channel)
}

/// Takes the reading under which every date exists and the rows are in order.
fn date_order(input: &Path, exports: &[Export], warnings: &mut Vec<String>) -> Result<DateOrder> {
    let dates = || exports.iter().flat_map(|export| &export.rows).map(|(_, [_, date, _])| date);
    let differs = |date: &&String| {
        dates::parse(date, DateOrder::DayFirst) != dates::parse(date, DateOrder::MonthFirst)
    };
    let Some(example) = dates().find(differs) else { return Ok(DateOrder::MonthFirst) };
    let flaws = |order| {
        let unreadable = dates().filter(|date| dates::parse(date, order).is_none()).count();
        (unreadable, exports.iter().map(|export| export.steps_back(order)).sum::<usize>())
    };
    match flaws(DateOrder::DayFirst).cmp(&flaws(DateOrder::MonthFirst)) {
        std::cmp::Ordering::Less => Ok(DateOrder::DayFirst),
        std::cmp::Ordering::Greater => Ok(DateOrder::MonthFirst),
        std::cmp::Ordering::Equal if example.trim_end().ends_with("M") => {
            warnings.push(format!(
                "dates such as `{example}` are read month first, as the exporter writes them \
                 with AM and PM; --date-order day-first changes that"
            ));
            Ok(DateOrder::MonthFirst)
        }
        std::cmp::Ordering::Equal => Err(Error::input(
            input,
            format!("`{example}` can be read two ways; pass --date-order day-first or month-first"),
        )),
    }
}

impl Export {
    fn read(path: PathBuf) -> Result<Self> {
        let text = read_text(&path)?;
        let refuse = |problem: String| Error::input(&path, problem);
        let (skipped, table, places) = header(&text).ok_or_else(|| {
            refuse("it has no header with Author, Date and Content; export it as CSV".into())
        })?;
        if table.bytes().filter(|byte| *byte == b'"').count() % 2 == 1 && table.contains("\n\"") {
            return Err(refuse(
                "a quote is never closed, so it seems cut off; export it again".into(),
            ));
        }
        let (mut rows, mut reader) = (Vec::new(), csv_reader(table));
        let width = reader.headers().map_or(0, csv::StringRecord::len);
        for record in reader.records() {
            let record = record.map_err(|error| refuse(error.to_string()))?;
            let line = skipped + record.position().map_or(0, csv::Position::line);
            let [author, date, content] = places.map(|place| record.get(place));
            let is_header = date.is_some_and(|date| date.trim().eq_ignore_ascii_case("Date"));
            if is_header || record.iter().all(|field| field.trim().is_empty()) {
                continue;
            }
            let (Some(author), Some(date)) = (author.filter(|name| !name.trim().is_empty()), date)
            else {
                return Err(refuse(format!("line {line} has no `Author` or no `Date`")));
            };
            if record.len() > width
                && record.iter().skip(places[2] + 1).any(|field| !field.trim().is_empty())
            {
                let problem = "has more fields than the header; put its message in quotes";
                return Err(refuse(format!("line {line} {problem}")));
            }
            let fields = [author, date, content.unwrap_or_default()];
            rows.push((line, fields.map(|field| field.trim().to_owned())));
        }
        Ok(Self { path, rows })
    }

    fn steps_back(&self, order: DateOrder) -> usize {
        let moments = self.rows.iter().filter_map(|(_, [_, date, _])| dates::parse(date, order));
        let times: Vec<_> = moments.map(|moment| moment.utc).collect();
        times.windows(2).filter(|pair| pair[1] < pair[0]).count()
    }

    fn dated_rows(&self, order: DateOrder) -> Result<Vec<Row>> {
        let row = |(line, [author, date, content]): &(u64, [String; 3])| {
            let at = dates::parse(date, order).ok_or_else(|| {
                let problem = "is no date with a time, such as 2023-03-28T09:47:50-05:00";
                Error::input(&self.path, format!("line {line}: `Date` {date:.60?} {problem}"))
            })?;
            Ok(Row { author: author.clone(), content: content.clone(), at })
        };
        let mut rows: Vec<Row> = self.rows.iter().map(row).collect::<Result<_>>()?;
        // The exporter can write the newest message first.
        if rows.first().zip(rows.last()).is_some_and(|(first, last)| first.at.utc > last.at.utc) {
            rows.reverse();
        }
        // Without an offset, time runs backwards when the clocks change, and row order is right.
        if rows.iter().any(|row| row.at.utc != row.at.local) {
            rows.sort_by_key(|row| row.at.utc);
        }
        Ok(rows)
    }
}

/// The number of lines above the header, the text from it on, and where the [`COLUMNS`] are.
fn header(text: &str) -> Option<(u64, &str, [usize; 3])> {
    let mut rest = text;
    for (line, skipped) in text.split_inclusive('\n').take(HEADER_LINES).zip(0..) {
        let names = csv_reader(line).headers().ok()?.clone();
        let is = |name: &str, column| name.trim().trim_matches('"').eq_ignore_ascii_case(column);
        if let [Some(author), Some(date), Some(content)] =
            COLUMNS.map(|column| names.iter().position(|name| is(name, column)))
        {
            return Some((skipped, rest, [author, date, content]));
        }
        rest = rest.get(line.len()..)?;
    }
    None
}

/// Reads CSV whose first line is its header, with whichever separator that has most of.
fn csv_reader(text: &str) -> csv::Reader<&[u8]> {
    let header = text.trim_start().lines().next().unwrap_or_default();
    let uses = |separator: &u8| header.bytes().filter(|byte| byte == separator).count();
    let separator = b"|\t;,".iter().copied().max_by_key(uses).unwrap_or(b',');
    csv::ReaderBuilder::new().delimiter(separator).flexible(true).from_reader(text.as_bytes())
}

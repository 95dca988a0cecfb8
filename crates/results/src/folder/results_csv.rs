//! `results.csv`. Its sweep, metric and tag columns are known only after the last row, so the rows wait
//! in a spool file, each with just the columns seen before it.

use std::{
    fs::File,
    io::Seek,
    path::{Path, PathBuf},
};

use csv::ByteRecord;

use super::{
    atomic::Sealed,
    csv_file::{CsvFile, CsvLine},
};
use crate::{Error, RESULTS_CSV, Result, Row, names::Names, row::COLUMNS};

#[derive(Debug)]
pub(super) struct ResultsCsv {
    dir: PathBuf,
    spool: csv::Writer<File>,
    /// The columns after the fixed ones, in the order they first appeared.
    extra_columns: Vec<Extra>,
    axes: Names,
    metrics: Names,
    tags: Names,
    record: CsvLine,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Extra {
    Sweep(String),
    Metric(String),
    Tag(String),
}

impl ResultsCsv {
    pub fn create(dir: &Path) -> Result<Self> {
        let spool = tempfile::tempfile_in(dir).map_err(Error::writing(dir))?;
        let mut builder = csv::WriterBuilder::new();
        Ok(Self {
            dir: dir.to_owned(),
            spool: builder.flexible(true).buffer_capacity(1 << 16).from_writer(spool),
            extra_columns: Vec::new(),
            axes: Names::default(),
            metrics: Names::default(),
            tags: Names::default(),
            record: CsvLine::default(),
        })
    }

    pub fn push(&mut self, row: &Row) -> Result<()> {
        let axes = row.sweep.keys().filter(|name| self.axes.insert(name));
        self.extra_columns.extend(axes.cloned().map(Extra::Sweep));
        let metrics = row.metrics.keys().filter(|name| self.metrics.insert(name));
        self.extra_columns.extend(metrics.cloned().map(Extra::Metric));
        let tags = row.tags.keys().filter(|name| self.tags.insert(name));
        self.extra_columns.extend(tags.cloned().map(Extra::Tag));

        let record = self.record.clear();
        record.text(&row.dataset).text(&row.model).text(&row.context_mode);
        record.number(row.seed).number(row.row).text(&row.item_id).text(&row.cluster);
        record.text(row.status.name()).text(&row.detail).text(&row.expected).text(&row.predicted);
        record.optional(row.score).number(row.input_tokens).number(row.cached_tokens);
        record.number(row.cache_write_tokens).number(row.output_tokens);
        record.optional(row.cost_usd).number(row.latency_ms);
        record.number(row.reasoning_tokens).text(&row.served_model).number(row.half_done);
        for column in &self.extra_columns {
            match column {
                Extra::Sweep(name) => record.labels(&[name], &row.sweep),
                Extra::Metric(name) => record.optional(row.metrics.get(name)),
                Extra::Tag(name) => record.text(row.tags.get(name).map_or("", String::as_str)),
            };
        }
        self.spool.write_byte_record(record.fields()).map_err(Error::writing(&self.dir))
    }

    pub fn seal(self) -> Result<Sealed> {
        let Self { dir, spool, extra_columns, axes, mut record, .. } = self;
        let mut extras: Vec<_> = extra_columns.iter().zip(COLUMNS.len()..).collect();
        extras.sort();
        let extras = extras.into_iter().map(|(column, at)| match column {
            Extra::Sweep(name) => (format!("sweep.{name}"), at),
            Extra::Metric(name) => (format!("metrics.{name}"), at),
            Extra::Tag(name) => (format!("tags.{name}"), at),
        });
        let fixed = COLUMNS.into_iter().map(|(name, _)| name.to_owned()).zip(0..);
        let mut columns = Vec::from_iter(fixed.chain(extras));
        // Swept values stand with the three names of the cell.
        columns[3..COLUMNS.len() + axes.len()].rotate_right(axes.len());
        let (names, order): (Vec<String>, Vec<usize>) = columns.into_iter().unzip();
        let header = CsvLine::of_texts(names);

        let spool = spool.into_inner().map_err(|error| error.into_error());
        let mut spool = spool.map_err(Error::writing(&dir))?;
        spool.rewind().map_err(Error::writing(&dir))?;
        let mut builder = csv::ReaderBuilder::new();
        builder.flexible(true).has_headers(false).buffer_capacity(1 << 16);
        let (mut spool, mut spooled) = (builder.from_reader(spool), ByteRecord::new());
        let mut file = CsvFile::create(&dir, RESULTS_CSV, &header)?;
        while spool.read_byte_record(&mut spooled).map_err(Error::writing(&dir))? {
            record.clear();
            for &column in &order {
                record.raw(spooled.get(column).unwrap_or_default());
            }
            file.write(&record)?;
        }
        file.seal()
    }
}

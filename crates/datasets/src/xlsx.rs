//! A workbook's one sheet, as the lines of a table.

use std::{collections::BTreeMap, io::BufReader};

use calamine::{Data, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use csv::{Position, StringRecord};

use super::{
    DataFile, PlacedRows,
    csv::{MAX_COLUMNS, table},
    shards::listed,
};
use crate::DatasetError;

/// A workbook is read into memory, so this bounds its parts, and again the text of its cells.
const MAX_BYTES: u64 = 256 << 20;

/// By line, then by column.
type Cells = BTreeMap<u32, BTreeMap<usize, String>>;

pub fn records(file: &DataFile) -> Result<PlacedRows, DatasetError> {
    super::zip::check_size(file.open()?, MAX_BYTES).map_err(|cause| file.unreadable(cause))?;
    let unreadable =
        |cause| file.error(format!("not a readable workbook ({cause}); save it as CSV UTF-8"));
    let mut workbook = Xlsx::new(BufReader::new(file.open()?)).map_err(unreadable)?;
    let (mut filled, mut room) = (BTreeMap::new(), MAX_BYTES);
    for sheet in workbook.sheets_metadata().to_vec() {
        if sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible {
            let cells = cells(&mut workbook, &sheet.name, &mut room).map_err(unreadable)?;
            filled.extend((!cells.is_empty()).then_some((sheet.name, cells)));
        }
    }
    if filled.len() > 1 {
        let sheets = listed(&Vec::from_iter(filled.keys().map(String::as_str)));
        return Err(file.error(format!(
            "it has several sheets ({sheets}); save the one to read as a file of its own"
        )));
    }
    let cells = filled.into_values().next().unwrap_or_default();
    let width =
        cells.values().filter_map(|line| Some(line.last_key_value()?.0 + 1)).max().unwrap_or(0);
    let lines = cells.into_iter().map(move |(number, cells)| {
        let cell = |column| cells.get(&column).map_or("", String::as_str);
        let mut line = StringRecord::from_iter((0..width.min(MAX_COLUMNS + 1)).map(cell));
        line.set_position(Some(Position::new().set_line(u64::from(number) + 1).clone()));
        Ok(line)
    });
    table(file, lines, width > 1)
}

/// Cell by cell, since a range would also hold every empty cell between two far apart.
fn cells(
    workbook: &mut Xlsx<BufReader<std::fs::File>>,
    sheet: &str,
    room: &mut u64,
) -> Result<Cells, XlsxError> {
    let (mut reader, mut cells) = (workbook.worksheet_cells_reader(sheet)?, Cells::new());
    while let Some(cell) = reader.next_cell()? {
        let ((line, column), text) = (cell.get_position(), text(cell.get_value().clone().into()));
        *room = room
            .checked_sub(text.len() as u64)
            .ok_or(XlsxError::Unexpected("over 256 MB of text"))?;
        if !text.is_empty() {
            cells.entry(line).or_default().insert(column as usize, text);
        }
    }
    Ok(cells)
}

fn text(cell: Data) -> String {
    match cell {
        Data::DateTime(moment) => match moment.to_ymd_hms_milli() {
            (.., hour, minute, second, _) if moment.as_f64() < 1.0 => {
                format!("{hour}:{minute:02}:{second:02}")
            }
            (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        other => other.to_string(),
    }
}

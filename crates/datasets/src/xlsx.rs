//! A workbook's one sheet, as the lines of a table.

use std::{collections::BTreeMap, io::BufReader};

use calamine::{Data, Reader, SheetType, SheetVisible, Style, Xlsx, XlsxError};
use csv::{Position, StringRecord};
use ssfmt::{DateSystem, FormatOptions, NumberFormat};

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
    let date_system =
        if workbook.has_1904_epoch() { DateSystem::Date1904 } else { DateSystem::Date1900 };
    let options = FormatOptions { date_system, ..FormatOptions::default() };
    let (mut reader, mut cells) = (workbook.worksheet_cells_reader(sheet)?, Cells::new());
    let formats = Vec::from_iter(reader.styles().iter().map(number_format));
    while let Some((cell, style)) = reader.next_cell_with_style_id()? {
        let ((line, column), value) = (cell.get_position(), Data::from(cell.get_value().clone()));
        let number = match &value {
            Data::DateTime(moment) => Some(moment.as_f64()),
            Data::Float(number) => Some(*number),
            Data::Int(number) => Some(*number as f64),
            _ => None,
        };
        let shown = number.zip(formats.get(style).and_then(Option::as_ref));
        let text = shown.map_or_else(
            || text(value),
            |(number, it)| it.format(number, &options).trim().to_owned(),
        );
        *room = room
            .checked_sub(text.len() as u64)
            .ok_or(XlsxError::Unexpected("over 256 MB of text"))?;
        if !text.is_empty() {
            cells.entry(line).or_default().insert(column as usize, text);
        }
    }
    Ok(cells)
}

/// `None` for plain numbers, and for the dates that each country's spreadsheet shows in its own way.
fn number_format(style: &Style) -> Option<NumberFormat> {
    const GENERAL_OR_LOCAL: [u32; 4] = [0, 14, 22, 49];
    let format = style
        .number_format
        .as_ref()
        .filter(|it| it.format_id.is_none_or(|id| !GENERAL_OR_LOCAL.contains(&id)))?;
    let code = Some(&format.format_code)
        .filter(|it| it.len() <= 255 && !it.eq_ignore_ascii_case("general"))?;
    NumberFormat::parse(code).ok()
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

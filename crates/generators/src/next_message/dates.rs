//! The many ways in which chat exports, and spreadsheets after them, spell a time.

use std::sync::LazyLock;

use jiff::{SignedDuration, civil::DateTime};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

/// Which number comes first in a date such as `10/6/2023`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Moment {
    /// As it was written.
    pub local: DateTime,
    /// Equal to `local` where no offset was written.
    pub utc: DateTime,
}

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

static SPELLING: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = r"(?xi)^
        (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?
        (?<a>[0-9]{1,4}|[a-z]{3,9}) [-/.\s]+ (?<b>[0-9]{1,2}|[a-z]{3,9}) [-/.,\s]+ (?<c>[0-9]{1,4})
        (?:T|[.,\s]+(?:at\s+)?)
        (?<hour>[0-9]{1,2}) [:.] (?<minute>[0-9]{2}) (?:[:.](?<second>[0-9]{2}) (?:[.,](?<fraction>[0-9]+))?)?
        \s* (?:(?<half>[ap])\.?\s?m\.?)?
        \s* (?:Z|UTC|GMT)? \s* (?:(?<sign>[-+])(?<hours>[0-9]{2}):?(?<minutes>[0-9]{2})?)? $";
    Regex::new(pattern).ok()
});

pub fn parse(text: &str, order: DateOrder) -> Option<Moment> {
    let found = SPELLING.as_ref()?.captures(text.trim())?;
    let number = |name: &str| found.name(name).map_or(Some(0), |n| n.as_str().parse::<i8>().ok());
    let (year, month, day) = date(&found, order)?;
    let hour = match (number("hour")?, found.name("half")) {
        (hour, None) => hour,
        (13.., Some(_)) => return None,
        (hour, Some(half)) => {
            hour % 12 + if half.as_str().eq_ignore_ascii_case("p") { 12 } else { 0 }
        }
    };
    let fraction = found.name("fraction").map_or("", |digits| digits.as_str());
    let nanos = format!("{fraction:0<9.9}").parse().ok()?;
    let local = DateTime::new(year, month, day, hour, number("minute")?, number("second")?, nanos);
    let east = i64::from(number("hours")?) * 60 + i64::from(number("minutes")?);
    let is_west = found.name("sign").is_some_and(|sign| sign.as_str() == "-");
    let to_utc = SignedDuration::from_mins(if is_west { east } else { -east });
    let local = local.ok()?;
    Some(Moment { local, utc: local.checked_add(to_utc).ok()? })
}

fn date(found: &Captures, order: DateOrder) -> Option<(i16, i8, i8)> {
    let (a, b, c) = (&found["a"], &found["b"], &found["c"]);
    let is_name = |field: &str| field.starts_with(char::is_alphabetic);
    let (year, month, day) = match order {
        _ if is_name(a) => (c, a, b),
        _ if a.len() == 4 => (a, b, c),
        // No country writes the month first with dots.
        _ if is_name(b) || found[0].starts_with(&format!("{a}.")) => (c, b, a),
        DateOrder::DayFirst => (c, b, a),
        DateOrder::MonthFirst => (c, a, b),
    };
    let named = MONTHS.iter().position(|name| month.to_lowercase().starts_with(name));
    let month = named.map(|index| index as i8 + 1).or_else(|| month.parse().ok())?;
    let century = if year.len() <= 2 { 2000 } else { 0 };
    Some((century + year.parse::<i16>().ok()?, month, day.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_time() {
        for text in [
            "2023-03-28T21:47:00.0000000-05:00",
            "2023-03-28 21:47",
            "2023/03/28 21:47:00 UTC",
            "3/28/2023 9:47 PM",
            "3/28/23 9:47\u{202f}p.m.",
            "28-Mar-23 09:47 PM",
            "28.03.2023 21:47",
            "Tuesday, March 28, 2023 9:47 PM",
        ] {
            let moment = parse(text, DateOrder::MonthFirst).expect(text);
            assert_eq!(moment.local.to_string(), "2023-03-28T21:47:00", "{text}");
        }
    }

    #[test]
    fn midnight_offsets_and_nonsense_are_told_apart() {
        let utc = |text| parse(text, DateOrder::DayFirst).map(|moment| moment.utc.to_string());
        assert_eq!(utc("10/6/2023 12:37 AM").unwrap(), "2023-06-10T00:37:00");
        assert_eq!(utc("2023-03-28T21:47:00.5-05:30").unwrap(), "2023-03-29T03:17:00.5");
        for text in ["", "yesterday", "2023-03-28", "3/28/2023 9:47", "1/1/2023 13:00 PM"] {
            assert_eq!(utc(text), None, "{text}");
        }
    }
}

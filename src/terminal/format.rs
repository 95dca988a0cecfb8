//! Numbers and tables for people.

const UNKNOWN: &str = "-";

pub fn money(usd: Option<f64>) -> String {
    match usd {
        Some(usd) if usd != 0.0 && usd.abs() < 0.1 => format!("${usd:.4}"),
        Some(usd) => format!("${usd:.2}"),
        None => UNKNOWN.to_owned(),
    }
}

pub fn duration(seconds: Option<f64>) -> String {
    let Some(seconds) = seconds else { return UNKNOWN.to_owned() };
    match seconds.round() as u64 {
        s @ ..60 => format!("{s}s"),
        s @ ..3600 => format!("{}m {:02}s", s / 60, s % 60),
        s @ ..86_400 => format!("{}h {:02}m", s / 3600, s % 3600 / 60),
        s => format!("{}d {}h", s / 86_400, s % 86_400 / 3600),
    }
}

pub fn tokens(count: u64) -> String {
    match count {
        ..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{:.1}K", count as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1}M", count as f64 / 1e6),
        _ => format!("{:.2}B", count as f64 / 1e9),
    }
}

/// The first and last columns hold words, and those between them numbers.
pub fn table<const N: usize>(heading: [&str; N], rows: Vec<[String; N]>) -> String {
    let rows = [vec![heading.map(str::to_owned)], rows].concat();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            match column == 0 || column == N - 1 {
                true => format!("{cell:<width$}"),
                false => format!("{cell:>width$}"),
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_and_unknown_amounts_do_not_read_as_zero() {
        assert_eq!([Some(0.0012), Some(12.5), None].map(money), ["$0.0012", "$12.50", "-"]);
        assert_eq!([59.6, 7260.0].map(Some).map(duration), ["1m 00s", "2h 01m"]);
    }

    #[test]
    fn columns_line_up() {
        let rows = vec![["modèle", "5", ""].map(String::from)];
        assert_eq!(table(["m", "units", "why"], rows), "m       units  why\nmodèle      5");
    }
}

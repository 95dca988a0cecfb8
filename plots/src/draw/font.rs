//! The bundled font, and fitting text to a width with its metrics.

use std::sync::LazyLock;

use ttf_parser::{Face, GlyphId};

pub const DATA: &[u8] = include_bytes!("../../assets/DejaVuSans.ttf");

/// A viewer that lacks DejaVu Sans gets Verdana, whose widths are nearly the same.
pub const FAMILY: &str = "DejaVu Sans, Verdana, sans-serif";

static FACE: LazyLock<Option<Face<'static>>> = LazyLock::new(|| Face::parse(DATA, 0).ok());

/// The width of `text` at `size`, in the unit of `size`. Kerning is left out: it hardly ever widens.
pub fn width(text: &str, size: f64) -> f64 {
    text.chars().map(advance).sum::<f64>() * size
}

/// The width of the widest of `texts`.
pub fn widest<T: AsRef<str>>(texts: impl IntoIterator<Item = T>, size: f64) -> f64 {
    texts.into_iter().map(|text| width(text.as_ref(), size)).fold(0.0, f64::max)
}

fn advance(character: char) -> f64 {
    let measure = |face: &Face| {
        let glyph = face.glyph_index(printable(character)).unwrap_or(GlyphId(0));
        Some(f64::from(face.glyph_hor_advance(glyph)?) / f64::from(face.units_per_em()))
    };
    FACE.as_ref().and_then(measure).unwrap_or(1.0)
}

/// Replaces the characters that XML cannot hold or a label cannot show.
pub fn printable(character: char) -> char {
    match character {
        _ if character.is_whitespace() => ' ',
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER,
        _ => character,
    }
}

/// Breaks `text` into lines no wider than `limit`, after a space or a name's punctuation if it can.
///
/// What does not fit in `most_lines` gives way to "…". The end is kept, since that is where the
/// names of related models differ.
pub fn wrap(text: &str, size: f64, limit: f64, most_lines: usize) -> Vec<String> {
    let characters: Vec<char> = text.chars().map(printable).collect();
    let mut rest = characters.as_slice();
    let mut lines = Vec::new();
    loop {
        let fit = fitting(rest.iter(), limit / size).max(1);
        if fit >= rest.len() {
            lines.push(String::from_iter(rest));
            return lines;
        }
        if lines.len() + 1 >= most_lines {
            let kept = fitting(rest.iter().rev(), limit / size - advance('…'));
            lines.push(['…'].iter().chain(&rest[rest.len() - kept..]).collect());
            return lines;
        }
        let is_separator = |c: &char| " /-_:=".contains(*c);
        // A word is cut only if no line could hold it.
        let word_fits = |at: usize| {
            let word = rest[at + 1..].split(is_separator).next().unwrap_or_default();
            fitting(word.iter(), limit / size) == word.len()
        };
        let separator =
            if rest[fit] == ' ' { Some(fit) } else { rest[..fit].iter().rposition(is_separator) };
        let end = separator.filter(|at| *at >= fit / 2 || word_fits(*at)).map_or(fit, |at| at + 1);
        let (line, tail) = rest.split_at(end);
        lines.push(String::from_iter(line).trim_end().to_owned());
        rest = tail;
    }
}

/// How many of `characters` fit in `ems`.
fn fitting<'a>(characters: impl Iterator<Item = &'a char>, ems: f64) -> usize {
    let mut used = 0.0;
    characters
        .take_while(|character| {
            used += advance(**character);
            used <= ems + 1e-9
        })
        .count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widths_come_from_the_font() {
        assert_eq!(width("W", 2048.0), 2025.0);
        assert_eq!(width("i", 2048.0), 569.0);
    }

    #[test]
    fn names_break_after_punctuation() {
        let lines = wrap("vllm/meta-llama/Llama-3.3-70B", 7.0, 70.0, 3);
        assert_eq!(lines, ["vllm/meta-llama/", "Llama-3.3-70B"]);
    }

    #[test]
    fn an_overlong_name_keeps_its_end() {
        let lines = wrap(&format!("{}-v2", "é".repeat(500)), 7.0, 70.0, 2);
        assert_eq!(lines.len(), 2);
        assert!(lines[1].starts_with('…') && lines[1].ends_with("-v2"));
        assert!(widest(&lines, 7.0) <= 70.0);
    }
}

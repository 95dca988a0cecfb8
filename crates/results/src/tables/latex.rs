//! A table as LaTeX, in as many parts as it takes for each to fit a page. It needs `booktabs`.

use std::{collections::HashMap, ops::Range};

use super::{Table, matrix::MARKS, printable};

/// What fits the text block of a letter or A4 page with margins of an inch, in `\footnotesize`. Where
/// the text is narrower, and `graphicx` is loaded, a table is scaled down.
const MOST_ROWS: usize = 45;
const MOST_CHARACTERS: usize = 108;
const COLUMN_GAP: usize = 2;
/// A wider table spans both columns of a paper that has two.
const MOST_IN_A_COLUMN: usize = 50;
const PREAMBLE: &str = "% Needs \\usepackage{booktabs}, and graphicx to scale a table that is too wide.\n\\providecommand{\\resizebox}[3]{#3}\n";

/// Each table is labelled `tab:PREFIX-WORD`, by the first word of its title, and with a number if that repeats.
pub(crate) fn latex(prefix: &str, tables: &[Table]) -> String {
    let (mut uses, mut text) = (HashMap::<String, u32>::new(), PREAMBLE.to_owned());
    for (number, (title, part)) in tables
        .iter()
        .flat_map(|table| table.parts().into_iter().map(|part| (&table.title, part)))
        .enumerate()
    {
        let word = title
            .split([' ', ',', ':'])
            .next()
            .unwrap_or_default()
            .to_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let name = if word == prefix { word } else { format!("{prefix}-{word}") };
        let count = uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        text += &format!(
            "\n{}",
            part.float(&if *count > 1 { format!("{name}-{count}") } else { name })
        );
        // LaTeX holds back only so many floats, and then fails.
        text += if number % 8 == 7 { "\\clearpage\n" } else { "" };
    }
    text
}

impl Table {
    /// The title of each is its caption.
    fn parts(&self) -> Vec<Table> {
        if self.rows.is_empty() {
            return Vec::new();
        }
        let per_part = self.rows.len().div_ceil(self.rows.len().div_ceil(MOST_ROWS));
        let parts = self.column_blocks().into_iter().flat_map(|columns| {
            self.rows.chunks(per_part).map(move |rows| {
                let pick =
                    |row: &Vec<String>| [&row[..self.labels], &row[columns.clone()]].concat();
                Table {
                    header: pick(&self.header),
                    rows: rows.iter().map(pick).collect(),
                    labels: self.labels,
                    ..Table::default()
                }
            })
        });
        let first = format!("{}. {}", self.title, self.notes.join(" "));
        let captions =
            [first].into_iter().chain(std::iter::repeat(format!("{}, continued.", self.title)));
        parts.zip(captions).map(|(part, title)| Table { title, ..part }).collect()
    }

    fn width(&self, column: usize) -> usize {
        let fields = self.rows.iter().chain([&self.header]).map(|row| row[column].chars().count());
        fields.max().unwrap_or(0) + COLUMN_GAP
    }

    /// Runs of the number columns that fit beside the names.
    fn column_blocks(&self) -> Vec<Range<usize>> {
        let width = |column| self.width(column);
        let room = MOST_CHARACTERS.saturating_sub((0..self.labels).map(width).sum());
        let (mut blocks, mut start, mut used) = (Vec::new(), self.labels, 0);
        for column in self.labels..self.header.len() {
            if used + width(column) > room && column > start {
                blocks.push(start..column);
                (start, used) = (column, 0);
            }
            used += width(column);
        }
        blocks.push(start..self.header.len());
        blocks
    }

    fn float(&self, label: &str) -> String {
        let is_wide = (0..self.header.len()).map(|column| self.width(column)).sum::<usize>()
            > MOST_IN_A_COLUMN;
        let (float, caption) =
            (if is_wide { "table*" } else { "table" }, escape(self.title.trim_end()));
        // The braces keep a leading `[` or `*` from being read as part of the line break before.
        let mut rows =
            self.aligned(field).into_iter().map(|row| format!("{{}}{} \\\\", row.join(" & ")));
        let mut lines = vec![
            format!(r"\begin{{{float}}}[tp]"),
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}".to_owned(),
            format!(r"\caption{{{caption}}}\label{{tab:{label}}}\smallskip"),
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%".to_owned(),
            format!(r"\begin{{tabular}}{{{}}}", self.alignments("l", "r")),
            r"\toprule".to_owned(),
        ];
        lines.extend(rows.next().into_iter().chain([r"\midrule".to_owned()]).chain(rows));
        lines.extend([
            r"\bottomrule".to_owned(),
            r"\end{tabular}}".to_owned(),
            format!(r"\end{{{float}}}"),
        ]);
        lines.join("\n") + "\n"
    }
}

/// A score's marks hang beside its column, so that the numbers stay in line.
fn field(text: &str) -> String {
    let number = text.trim_end().trim_end_matches(MARKS);
    let field = match text[number.len()..].trim_end() {
        marks if marks.is_empty() || !number.contains(['±', ']']) => escape(text.trim_end()),
        marks => format!(r"{}\rlap{{\textsuperscript{{{}}}}}", escape(number), escape(marks)),
    };
    field.replace(r"  $\pm$", r" \hphantom{0}$\pm$")
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        match character {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => escaped.extend(['\\', character]),
            '\\' => escaped.push_str(r"\textbackslash{}"),
            '~' => escaped.push_str(r"\textasciitilde{}"),
            '^' => escaped.push_str(r"\textasciicircum{}"),
            '<' => escaped.push_str(r"\textless{}"),
            '>' => escaped.push_str(r"\textgreater{}"),
            '±' => escaped.push_str(r"$\pm$"),
            '†' => escaped.push_str(r"\dag{}"),
            '‡' => escaped.push_str(r"\ddag{}"),
            '§' => escaped.push_str(r"\S{}"),
            '|' => escaped.push_str(r"\textbar{}"),
            _ => escaped.push(character),
        }
    }
    escaped
}

//! A table as LaTeX, in as many parts as it takes for each to fit a page. It needs `booktabs`.

use std::ops::Range;

use super::{Table, matrix::MARKS, printable};

/// What fits the text block of a letter or A4 page with margins of an inch, in `\footnotesize`.
const MOST_ROWS: usize = 45;
const MOST_CHARACTERS: usize = 108;
const COLUMN_GAP: usize = 2;

impl Table {
    pub fn latex(&self) -> String {
        let caption = escape(format!("{}. {}", self.title, self.notes.join(" ")).trim_end());
        if self.rows.is_empty() {
            return format!("% {caption}\n");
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
        let continued = format!("{}, continued.", escape(&self.title));
        let captions = [&caption].into_iter().chain(std::iter::repeat(&continued));
        // LaTeX holds back only so many floats, and then fails.
        let float = |(number, (part, caption)): (usize, (Table, &String))| {
            part.float(caption) + if number % 8 == 7 { "\\clearpage\n" } else { "" }
        };
        Vec::from_iter(parts.zip(captions).enumerate().map(float)).join("\n")
    }

    /// Runs of the number columns that fit beside the names.
    fn column_blocks(&self) -> Vec<Range<usize>> {
        let width = |column: usize| {
            let fields =
                self.rows.iter().chain([&self.header]).map(|row| row[column].chars().count());
            fields.max().unwrap_or(0) + COLUMN_GAP
        };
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

    fn float(&self, caption: &str) -> String {
        // The braces keep a leading `[` or `*` from being read as part of the line break before.
        let mut rows =
            self.aligned(field).into_iter().map(|row| format!("{{}}{} \\\\", row.join(" & ")));
        let mut lines = vec![
            r"\begin{table}[htbp]".to_owned(),
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}".to_owned(),
            format!(r"\caption{{{caption}}}\smallskip"),
            format!(r"\begin{{tabular}}{{{}}}", self.alignments("l", "r")),
            r"\toprule".to_owned(),
        ];
        lines.extend(rows.next().into_iter().chain([r"\midrule".to_owned()]).chain(rows));
        lines.extend([r"\bottomrule", r"\end{tabular}", r"\end{table}"].map(str::to_owned));
        lines.join("\n") + "\n"
    }
}

/// A score's marks hang beside its column, so that the numbers stay in line.
fn field(text: &str) -> String {
    let number = text.trim_end().trim_end_matches(MARKS);
    let field = match text[number.len()..].trim_end() {
        marks if marks.is_empty() || !number.contains('±') => escape(text.trim_end()),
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

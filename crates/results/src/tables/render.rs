//! A table as text, Markdown and LaTeX.

use super::{Table, printable};

impl Table {
    pub fn text(&self) -> String {
        let mut lines = vec![printable(&self.title)];
        let rows = self.aligned(printable);
        lines.extend(rows.iter().map(|row| format!("  {}", row.join("  ").trim_end())));
        lines.extend(self.notes.iter().map(|note| format!("  {}", printable(note))));
        lines.join("\n") + "\n"
    }

    pub fn markdown(&self) -> String {
        let mut lines = vec![format!("## {}", escape_markdown(&self.title)), String::new()];
        for (index, row) in self.aligned(escape_markdown).iter().enumerate() {
            lines.push(format!("| {} |", row.join(" | ")));
            if index == 0 {
                lines.push(format!("|{}", self.alignments(":---|", "---:|")));
            }
        }
        lines.extend(self.notes.iter().map(|note| format!("\n{}", escape_markdown(note))));
        lines.join("\n") + "\n"
    }

    /// Needs the `booktabs` package.
    pub fn latex(&self) -> String {
        let caption = escape_latex(&format!("{}. {}", self.title, self.notes.join(" ")));
        let rows = self.aligned(escape_latex);
        let Some((header, rows)) = rows.split_first() else { return format!("% {caption}\n") };
        // The braces keep a leading `[` or `*` from being read as part of the line break before.
        let line = |row: &Vec<String>| format!("{{}}{} \\\\", row.join(" & "));
        let mut lines = vec![
            r"\begin{table}".to_owned(),
            r"\centering\small".to_owned(),
            format!(r"\caption{{{}}}", caption.trim_end()),
            format!(r"\begin{{tabular}}{{{}}}", self.alignments("l", "r")),
            r"\toprule".to_owned(),
            line(header),
            r"\midrule".to_owned(),
        ];
        lines.extend(rows.iter().map(line));
        lines.extend([r"\bottomrule", r"\end{tabular}", r"\end{table}"].map(str::to_owned));
        lines.join("\n") + "\n"
    }

    fn alignments(&self, left: &str, right: &str) -> String {
        left.repeat(self.labels) + &right.repeat(self.header.len() - self.labels)
    }

    /// The header and rows, escaped and padded to their columns' widths. Empty without rows.
    fn aligned(&self, escape: fn(&str) -> String) -> Vec<Vec<String>> {
        if self.rows.is_empty() {
            return Vec::new();
        }
        let all = std::iter::once(&self.header).chain(&self.rows);
        let mut rows: Vec<Vec<_>> =
            all.map(|row| row.iter().map(|field| escape(field)).collect()).collect();
        for column in 0..self.header.len() {
            let width = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
            for field in rows.iter_mut().map(|row| &mut row[column]) {
                let padding = " ".repeat(width - field.chars().count());
                let at = if column < self.labels { field.len() } else { 0 };
                field.insert_str(at, &padding);
            }
        }
        rows
    }
}

pub(crate) fn escape_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).replace("](", "] (").chars() {
        if "\\`*_|<>&~$#".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

fn escape_latex(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        match character {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => escaped.extend(['\\', character]),
            '\\' => escaped.push_str(r"\textbackslash{}"),
            '~' => escaped.push_str(r"\textasciitilde{}"),
            '^' => escaped.push_str(r"\textasciicircum{}"),
            '<' => escaped.push_str(r"\textless{}"),
            '>' => escaped.push_str(r"\textgreater{}"),
            '|' => escaped.push_str(r"\textbar{}"),
            _ => escaped.push(character),
        }
    }
    escaped
}

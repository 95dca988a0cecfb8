//! A table as text and as Markdown.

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

    pub(super) fn alignments(&self, left: &str, right: &str) -> String {
        left.repeat(self.labels) + &right.repeat(self.header.len() - self.labels)
    }

    /// The header and rows, escaped and padded to their columns' widths. Empty without rows.
    pub(super) fn aligned(&self, escape: fn(&str) -> String) -> Vec<Vec<String>> {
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

//! Lines, labelled fields and aligned tables.

use std::fmt::Display;

use unicode_width::UnicodeWidthStr;

use super::{harmless, takes_colour, write_bytes};

#[derive(Clone, Copy)]
pub enum Tone {
    Strong,
    Good,
    Caution,
    Bad,
}

/// Text that is put together, then printed at once.
pub struct Page {
    text: String,
    colour: bool,
}

impl Page {
    pub fn new() -> Self {
        Self { text: String::new(), colour: takes_colour(&std::io::stdout()) }
    }

    pub fn line(&mut self, line: impl Display) -> &mut Self {
        self.text += &harmless(&line.to_string());
        self.text.push('\n');
        self
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item = impl Display>) -> &mut Self {
        lines.into_iter().fold(self, Self::line)
    }

    pub fn toned(&mut self, tone: Tone, line: impl Display) -> &mut Self {
        if !self.colour {
            return self.line(line);
        }
        let code = match tone {
            Tone::Strong => 1,
            Tone::Bad => 31,
            Tone::Good => 32,
            Tone::Caution => 33,
        };
        self.text += &format!("\x1b[{code}m{}\x1b[0m\n", harmless(&line.to_string()));
        self
    }

    /// An empty line, unless the page has only begun.
    pub fn gap(&mut self) -> &mut Self {
        if self.text.is_empty() { self } else { self.line("") }
    }

    pub fn heading(&mut self, title: impl Display) -> &mut Self {
        self.gap().toned(Tone::Strong, title)
    }

    /// `Label = value` lines. Those without a value are left out.
    pub fn fields<L: Display>(&mut self, fields: impl IntoIterator<Item = (L, String)>) -> &mut Self {
        let filled = fields.into_iter().filter(|(_, value)| !value.is_empty());
        self.aligned(filled.map(|(label, value)| vec![label.to_string(), value]), " = ")
    }

    /// A column that is empty in every row is left out.
    pub fn table<const N: usize>(
        &mut self,
        titles: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> &mut Self {
        let rows = Vec::from_iter(rows);
        let used: Vec<usize> = (0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
        let all = std::iter::once(titles.map(str::to_owned)).chain(rows);
        self.aligned(all.map(|mut row| used.iter().map(|&column| std::mem::take(&mut row[column])).collect()), "  ")
    }

    /// A table under a heading, or nothing if it has no rows.
    pub fn section<const N: usize>(
        &mut self,
        heading: impl Display,
        titles: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> &mut Self {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_some() { self.heading(heading).table(titles, rows) } else { self }
    }

    /// A table, or else a line that says there is nothing to list.
    pub fn listing<const N: usize>(
        &mut self,
        nothing: &str,
        titles: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> &mut Self {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_some() { self.table(titles, rows) } else { self.line(nothing) }
    }

    pub fn print(&mut self) -> anyhow::Result<()> {
        write_bytes(std::mem::take(&mut self.text).as_bytes())
    }

    fn aligned(&mut self, rows: impl Iterator<Item = Vec<String>>, separator: &str) -> &mut Self {
        let rows: Vec<Vec<String>> = rows.map(|row| row.iter().map(|cell| harmless(cell)).collect()).collect();
        let columns = rows.first().map_or(0, Vec::len);
        let widths = Vec::from_iter((0..columns).map(|n| rows.iter().map(|row| row[n].width()).max().unwrap_or(0)));
        for row in &rows {
            let cells = row.iter().zip(&widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.width()));
            self.text += Vec::from_iter(cells).join(separator).trim_end();
            self.text.push('\n');
        }
        self
    }
}

#[cfg(test)]
impl Page {
    pub fn plain(write: impl FnOnce(&mut Self)) -> String {
        let mut page = Self { text: String::new(), colour: false };
        write(&mut page);
        page.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_what_a_terminal_shows() {
        let rows = [["日本語", "", "wide"], ["a\nb", "", "escaped"], ["c", "", ""]].map(|row| row.map(str::to_owned));
        let text = Page::plain(|page| _ = page.table(["ID", "Unused", "Note"], rows));
        assert_eq!(text, "ID      Note\n日本語  wide\na\\nb    escaped\nc\n");
    }
}

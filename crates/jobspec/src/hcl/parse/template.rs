//! Quoted strings and heredocs in HCL2, with their interpolations and directives.

use super::{Parsed, Scanner};
use crate::hcl::syntax::{Expr, Form, Loop, Part};
use crate::problem::Problem;
use crate::source::At;

/// A template before its directives are paired up. Text never runs past the end of a line.
enum Piece {
    Text(String),
    Insert(Expr),
    If(Expr),
    For(Loop),
    /// `else`, `endif` or `endfor`.
    Closing(&'static str, At),
}

#[derive(Default)]
struct Pieces {
    list: Vec<Piece>,
    text: String,
    /// The last sequence ended with `~}`.
    trims_next: bool,
}

impl Pieces {
    fn end_text(&mut self) {
        let text = std::mem::take(&mut self.text);
        if std::mem::take(&mut self.trims_next) && !text.is_empty() {
            self.list.push(Piece::Text(text.trim_start().to_owned()));
        } else if !text.is_empty() {
            self.list.push(Piece::Text(text));
        }
    }

    /// Takes the indentation that all lines share off each of them. Blank lines have no say, and stay as they are.
    fn unindent(&mut self) {
        let (mut least, mut starts_line) = (usize::MAX, true);
        let mut indented = Vec::new();
        for piece in &mut self.list {
            let Piece::Text(text) = piece else {
                least = if std::mem::take(&mut starts_line) { 0 } else { least };
                continue;
            };
            let ends_line = text.ends_with('\n');
            if starts_line && !(ends_line && text.trim().is_empty()) {
                least = least.min(text.chars().take_while(|c| c.is_whitespace()).count());
                indented.push(text);
            }
            starts_line = ends_line;
        }
        for text in indented {
            *text = text.chars().skip(least).collect();
        }
    }
}

impl Scanner<'_> {
    pub(super) fn quoted(&mut self) -> Parsed<Expr> {
        let start = self.start();
        self.advance(1);
        let mut pieces = Pieces::default();
        loop {
            match self.rest().as_bytes() {
                [] | [b'\n', ..] => {
                    let problem = Problem::error(self.since(start), "this string is never closed");
                    return Err(self.error(problem.help("text of several lines is written as a heredoc: <<EOT")));
                }
                [b'"', ..] => break,
                [b'\\', ..] => {
                    self.advance(1);
                    pieces.text.push(self.escape()?);
                }
                _ => self.piece(&mut pieces)?,
            }
        }
        self.advance(1);
        pieces.end_text();
        self.assemble(pieces.list, self.since(start))
    }

    pub(super) fn heredoc(&mut self) -> Parsed<Expr> {
        let start = self.start();
        self.advance(2);
        let (marker, indented) = self.heredoc_opening()?;
        let opening = self.since(start);
        let mut pieces = Pieces::default();
        while self.line().trim() != marker {
            self.count_node()?;
            while !self.rest().starts_with('\n') {
                if self.rest().is_empty() {
                    return Err(self.error(Problem::error(opening, "this heredoc is never closed")));
                }
                self.piece(&mut pieces)?;
            }
            pieces.text.push_str(self.advance(1));
            pieces.end_text();
        }
        self.advance(self.line().len());
        if indented {
            pieces.unindent();
        }
        self.assemble(pieces.list, self.since(start))
    }

    /// At least one character of text, or one sequence.
    fn piece(&mut self, pieces: &mut Pieces) -> Parsed<()> {
        let rest = self.rest();
        match rest.as_bytes() {
            [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => pieces.text.push_str(&self.advance(3)[1..]),
            [b'$' | b'%', b'{', ..] => {
                pieces.end_text();
                return self.nested(true, |scanner| scanner.sequence(pieces)).map_err(|mut error| {
                    error.in_template = true;
                    let sign = &rest[..1];
                    error
                        .problem
                        .help
                        .get_or_insert(format!("if {sign}{{ is meant as plain text, write {sign}{sign}{{"));
                    error
                });
            }
            _ => {
                let special = rest.bytes().skip(1).position(|byte| b"$%\"\\\n".contains(&byte));
                pieces.text.push_str(self.advance(special.map_or(rest.len(), |position| position + 1)));
            }
        }
        Ok(())
    }

    fn sequence(&mut self, pieces: &mut Pieces) -> Parsed<()> {
        let start = self.offset;
        self.count_node()?;
        let is_directive = self.advance(2) == "%{";
        if self.eat("~")
            && let Some(Piece::Text(before)) = pieces.list.last_mut()
        {
            before.truncate(before.trim_end().len());
        }
        let mut piece = if is_directive { self.directive(start)? } else { Piece::Insert(self.expression()?) };
        pieces.trims_next = self.eat("~");
        self.expect("}")?;
        if let Piece::Insert(Expr { form: Form::Reference(reference), .. }) = &mut piece
            && let Some(verbatim) = &mut reference.verbatim
        {
            self.source.text[start..self.offset].clone_into(verbatim);
        }
        pieces.list.push(piece);
        Ok(())
    }

    fn directive(&mut self, start: usize) -> Parsed<Piece> {
        if self.eat_keyword("if") {
            return self.expression().map(Piece::If);
        }
        if self.eat_keyword("for") {
            return self.loop_head().map(Piece::For);
        }
        match ["else", "endif", "endfor"].into_iter().find(|keyword| self.eat_keyword(keyword)) {
            Some(keyword) => Ok(Piece::Closing(keyword, self.since(start))),
            None => Err(self.expected("`if`, `else`, `endif`, `for` or `endfor`")),
        }
    }

    fn assemble(&mut self, pieces: Vec<Piece>, at: At) -> Parsed<Expr> {
        let (parts, _) = self.parts(&mut pieces.into_iter(), &[], at).map_err(|mut error| {
            error.in_template = true;
            error
        })?;
        Ok(match parts.as_slice() {
            [] => Expr::literal(at, ""),
            [Part::Text(text)] => Expr::literal(at, text.as_str()),
            _ => Expr { at, form: Form::Template(parts) },
        })
    }

    /// Up to one of `closings`, which is given back. Without any, up to the end.
    fn parts(
        &mut self,
        pieces: &mut std::vec::IntoIter<Piece>,
        closings: &[&str],
        opening: At,
    ) -> Parsed<(Vec<Part>, &'static str)> {
        let mut parts = Vec::new();
        while let Some(piece) = pieces.next() {
            let mut inner = |closings, at| self.nested(true, |scanner| scanner.parts(pieces, closings, at));
            match (piece, parts.last_mut()) {
                (Piece::Text(text), Some(Part::Text(before))) => before.push_str(&text),
                (Piece::Text(text), _) => parts.push(Part::Text(text)),
                (Piece::Insert(expression), _) => parts.push(Part::Insert(expression)),
                (Piece::If(condition), _) => {
                    let (then, closing) = inner(&["endif", "else"], condition.at)?;
                    let otherwise = if closing == "else" { inner(&["endif"], condition.at)?.0 } else { Vec::new() };
                    parts.push(Part::If { condition, then, otherwise });
                }
                (Piece::For(head), _) => {
                    let (body, _) = inner(&["endfor"], head.collection.at)?;
                    parts.push(Part::For { head, body });
                }
                (Piece::Closing(keyword, _), _) if closings.contains(&keyword) => return Ok((parts, keyword)),
                (Piece::Closing(keyword, at), _) => {
                    return Err(self.error(Problem::error(at, format!("this {keyword} matches no directive"))));
                }
            }
        }
        match closings.first() {
            Some(keyword) => {
                Err(self.error(Problem::error(opening, format!("this directive has no %{{ {keyword} }}"))))
            }
            None => Ok((parts, "")),
        }
    }
}

//! What is wrong with a job, in the job file's own words.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::ops::Deref;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::limits::MAX_PROBLEMS;
use crate::source::{At, Location, Sources};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub severity: Severity,
    pub message: String,
    /// The blocks that it is in, such as `group "web", task "server", resources`. Empty at the level of the job.
    pub context: String,
    pub help: Option<String>,
    pub location: Option<Box<Location>>,
    pub(crate) at: At,
}

impl Problem {
    pub(crate) fn error(at: At, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { severity: Severity::Error, message, context: String::new(), help: None, location: None, at }
    }

    pub(crate) fn warning(at: At, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(at, message) }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Offers the candidate that `wrong` most looks like, if any is near.
    pub(crate) fn suggest<'a>(self, wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(wrong, &mut candidates.into_iter()) {
            Some(right) => self.help(format!("did you mean {}?", quoted(right))),
            None => self,
        }
    }

    fn title(&self) -> String {
        if self.context.is_empty() { self.message.clone() } else { format!("{}: {}", self.context, self.message) }
    }

    fn annotated(&self) -> Group<'_> {
        /// A longer line is minified or generated, and would fill the screen.
        const MAX_SHOWN_LINE: usize = 2000;

        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut group = Group::with_title(level.primary_title(self.title()));
        if let Some(location) = &self.location {
            let (text, range) = (&location.source.text, &location.range);
            let start = text[..range.start].rfind('\n').map_or(0, |newline| newline + 1);
            let line = text[start..].split('\n').next().unwrap_or_default();
            group = if line.len() > MAX_SHOWN_LINE {
                group.element(Origin::path(location.file()).line(location.line).char_column(location.column))
            } else {
                let underline = AnnotationKind::Primary.span(range.start - start..line.len().min(range.end - start));
                group.element(
                    Snippet::source(line).line_start(location.line).path(location.file()).annotation(underline),
                )
            };
        }
        group.elements(self.help.iter().map(|help| Level::HELP.message(help)))
    }
}

fn nearest<'a>(wrong: &str, candidates: &mut dyn Iterator<Item = &'a str>) -> Option<&'a str> {
    const MAX_WORD: usize = 64;
    const MAX_CANDIDATES: usize = 1000;

    let fold = |word: &str| word.chars().take(MAX_WORD).collect::<String>().to_lowercase();
    let wrong = fold(wrong);
    let distances = candidates.take(MAX_CANDIDATES).map(|right| (strsim::osa_distance(&wrong, &fold(right)), right));
    let near = distances.filter(|(distance, right)| *distance <= (wrong.len().max(right.len()).min(12) / 3).max(1));
    near.min_by_key(|(distance, _)| *distance).map(|(_, right)| right)
}

/// A user's text, fit to be shown in one line.
pub(crate) fn quoted(text: &str) -> String {
    const MAX_CHARS: usize = 60;
    match text.char_indices().nth(MAX_CHARS) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}

/// One line.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(&self.title())?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

/// In the order of the file. Derefs to a slice.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(Vec<Problem>);

impl Problems {
    /// For a terminal: each problem with its line of the file, underlined. There is no newline at the end.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        self.iter().map(|problem| renderer.render(&[problem.annotated()])).collect::<Vec<_>>().join("\n\n")
    }
}

impl Deref for Problems {
    type Target = [Problem];

    fn deref(&self) -> &[Problem] {
        &self.0
    }
}

/// A line for each.
impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Problems {}

/// Gathers problems, so that one reading finds them all.
#[derive(Debug, Default)]
pub(crate) struct Report {
    problems: RefCell<Vec<Problem>>,
    /// A loop can make the same mistake over and over. It is told once.
    repeats: Cell<usize>,
}

impl Report {
    const MAX_REPEATS: usize = 20 * MAX_PROBLEMS;

    pub fn of(problems: &[Problem]) -> Self {
        Self { problems: RefCell::new(problems.to_vec()), repeats: Cell::new(0) }
    }

    pub fn add(&self, problem: Problem) {
        if self.is_full() || self.problems.borrow().contains(&problem) {
            self.repeats.update(|repeats| repeats + 1);
        } else {
            self.problems.borrow_mut().push(problem);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.problems.borrow().is_empty()
    }

    /// Whether there is no point in looking for more.
    pub fn is_full(&self) -> bool {
        self.problems.borrow().len() >= MAX_PROBLEMS || self.repeats.get() >= Self::MAX_REPEATS
    }

    pub fn into_list(self) -> Vec<Problem> {
        self.problems.into_inner()
    }

    pub fn finish(self, sources: &Sources) -> Problems {
        let mut problems = self.into_list();
        problems.sort_by_key(|problem| problem.at.order());
        for problem in &mut problems {
            problem.location = sources.locate(problem.at).map(Box::new);
        }
        Problems(problems)
    }
}

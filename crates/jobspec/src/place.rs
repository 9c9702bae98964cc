//! A view of one block for the passes that judge a job: it finds settings, and reports problems where they are.

use crate::problem::{Problem, Report};
use crate::source::At;
use crate::tree::{Block, Entry};

#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    /// `None` where the file leaves the block out, and so takes its defaults.
    block: Option<&'a Block>,
    word: &'a str,
    parent: Option<&'a Place<'a>>,
    report: &'a Report,
}

impl<'a> Place<'a> {
    pub fn root(block: &'a Block, report: &'a Report) -> Self {
        Self { block: Some(block), word: block.schema.word, parent: None, report }
    }

    pub fn block(&self) -> Option<&'a Block> {
        self.block
    }

    pub fn inside<'b>(&'b self, block: &'b Block) -> Place<'b> {
        Place { block: Some(block), word: block.schema.word, parent: Some(self), report: self.report }
    }

    /// The block of that name, whether or not the file has it.
    pub fn one<'b>(&'b self, word: &'b str) -> Place<'b> {
        let block = self.entry(word).and_then(|entry| entry.blocks().first());
        Place { block, word, parent: Some(self), report: self.report }
    }

    /// As `one`, but the parent's block if that is the only one written.
    pub fn one_or_inherited<'b>(&'b self, word: &'b str) -> Place<'b> {
        self.parent.filter(|parent| !self.has(word) && parent.has(word)).unwrap_or(self).one(word)
    }

    pub fn each<'b>(&'b self, word: &'b str) -> impl Iterator<Item = Place<'b>> {
        let block = self.block.filter(|block| block.entry(word).is_some());
        block.into_iter().flat_map(move |block| block.blocks(word)).map(|block| self.inside(block))
    }

    pub fn is_written(&self) -> bool {
        self.block.is_some()
    }

    pub fn entry(&self, word: &str) -> Option<&'a Entry> {
        self.block?.entries.iter().find(|entry| entry.field.is(word) && entry.is_set())
    }

    pub fn has(&self, word: &str) -> bool {
        self.entry(word).is_some()
    }

    pub fn text(&self, word: &str) -> Option<&'a str> {
        self.block?.text(word).filter(|text| !text.is_empty())
    }

    /// Where the field is, or else the nearest block that is written.
    pub fn at(&self, word: &str) -> At {
        match self.block {
            Some(block) => block.entry(word).map_or(block.at, |entry| entry.at.or(block.at)),
            None => self.parent.map_or_else(At::default, |parent| parent.at(self.word)),
        }
    }

    /// Where one key of a map is.
    pub fn key_at(&self, word: &str, key: &str) -> At {
        let found = self.entry(word).and_then(|entry| entry.keys.iter().find(|(name, _)| name == key));
        found.map_or_else(|| self.at(word), |(_, at)| *at)
    }

    pub fn error(&self, word: &str, message: impl Into<String>) {
        self.report(Problem::error(self.at(word), message));
    }

    /// About the block as a whole.
    pub fn reject(&self, message: impl Into<String>) {
        let at = self.block.map(|block| block.at).or(self.parent.map(|parent| parent.at(self.word)));
        self.report(Problem::error(at.unwrap_or_default(), message));
    }

    pub fn require(&self, holds: bool, word: &str, message: &str) {
        if !holds {
            self.error(word, message);
        }
    }

    pub fn is_full(&self) -> bool {
        self.report.is_full()
    }

    pub fn report(&self, problem: Problem) {
        // In a block that could not be read, only a misspelling is sure not to be an echo of that.
        if self.is_full() || (self.is_damaged() && problem.help.is_none()) {
            return;
        }
        let places = std::iter::successors(Some(self), |place| place.parent).filter(|place| place.parent.is_some());
        let mut headings: Vec<_> = places.map(|place| place.block.map_or(place.word.into(), Block::heading)).collect();
        headings.reverse();
        self.report.add(Problem { context: headings.join(", "), ..problem });
    }

    fn is_damaged(&self) -> bool {
        self.block.map_or_else(|| self.parent.is_some_and(Place::is_damaged), |block| block.damaged)
    }
}

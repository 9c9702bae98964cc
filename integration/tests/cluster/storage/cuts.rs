//! Power cuts: a real process is recorded, and its directory is rebuilt as a cut after each of its calls could leave it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::fs;
use std::path::Path;

use drover_integration::harness::{needs, until_some};
use tempfile::{NamedTempFile, TempDir};

use super::disk::{Disk, Image, Loss};
use super::trace::{self, Step};

/// If it is set, no directory is left out.
const EVERY_CUT: &str = "DROVER_TEST_EVERY_CUT";

/// `P` is all that the process has promised up to some moment.
pub struct Recording<P> {
    root: TempDir,
    trace: NamedTempFile,
    start: Disk,
    /// Each with the length that the trace had when it was made.
    promises: Vec<(usize, P)>,
}

pub struct Recorded<P> {
    start: Disk,
    steps: Vec<(usize, Step)>,
    promises: Vec<(usize, P)>,
}

/// How a directory can come about, and the positions of the promises that held at those moments.
struct Cut {
    story: String,
    loss: Loss,
    promises: BTreeSet<usize>,
}

impl<P: Default> Recording<P> {
    /// `None`, after a loud notice, without strace.
    pub fn new(start: Disk) -> Option<Self> {
        needs::program("strace")?;
        let (root, trace) = (start.after(Loss::Nothing).write(), NamedTempFile::new().unwrap());
        Some(Self { root, trace, start, promises: vec![(0, P::default())] })
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// To go before the command.
    pub fn wrapper(&self) -> Vec<String> {
        trace::strace(self.trace.path())
    }

    /// strace writes a call down before it lets the caller go on, so whatever the promise rests on is in the trace.
    pub fn promise(&mut self, change: impl FnOnce(&mut P))
    where
        P: Clone,
    {
        let mut promise = self.promises.last().unwrap().1.clone();
        change(&mut promise);
        self.promises.push((self.trace.as_file().metadata().unwrap().len() as usize, promise));
    }

    /// Waits until the steps add up to the real directory, which shows that none was missed.
    pub fn finish(&mut self) -> Recorded<P> {
        let root = self.root().canonicalize().unwrap();
        let steps = until_some("the recorded calls to explain the directory", || {
            let (steps, mut disk) =
                (trace::parse(&fs::read_to_string(&self.trace).unwrap(), &root), self.start.clone());
            steps.iter().for_each(|(_, step)| _ = disk.take(step));
            (disk.after(Loss::Nothing) == Image::read(&root)).then_some(steps)
        });
        Recorded { start: self.start.clone(), steps, promises: std::mem::take(&mut self.promises) }
    }
}

impl<P: Debug> Recorded<P> {
    /// Has `survives` try the directories that a cut can leave: all that lose everything unsynced, and `others` more.
    #[track_caller]
    pub fn check(&self, others: usize, survives: impl Fn(&Path, &[&P]) -> Result<(), String>) {
        let cuts = self
            .cuts(|_| true, |step| [&Loss::PLAIN[..], &[Loss::Mixed(2 * step), Loss::Mixed(2 * step + 1)]].concat());
        let stride = if std::env::var_os(EVERY_CUT).is_some() { 1 } else { cuts.len().div_ceil(others) };
        let mut tried = 0;
        for (position, (image, cut)) in cuts.iter().enumerate() {
            if cut.loss == Loss::Everything || position % stride == 0 {
                let promises = self.promises_of(cut);
                let outcome = survives(image.write().path(), &promises);
                outcome.unwrap_or_else(|why| panic!("{}, with {promises:?}:\n{}{why}", cut.story, image.listing()));
                tried += 1;
            }
        }
        println!("{} steps can leave {} directories, of which {tried} were tried", self.steps.len(), cuts.len());
    }

    /// Shows that the check can fail: it must, once the syncs `of` some paths are left out.
    #[track_caller]
    pub fn check_needs_syncs(&self, of: impl Fn(&str) -> bool, survives: impl Fn(&Path, &[&P]) -> Result<(), String>) {
        let is_kept = |step: &Step| !matches!(step, Step::SyncEnded(path, _) if of(path.to_str().unwrap()));
        let losses = |_| vec![Loss::Everything, Loss::Data];
        let sound = self.cuts(|_| true, losses);
        let mut cuts = Vec::from_iter(self.cuts(is_kept, losses));
        cuts.retain(|(image, cut)| sound.get(image).is_none_or(|sound| !cut.promises.is_subset(&sound.promises)));
        cuts.sort_by_key(|(_, cut)| (cut.loss != Loss::Everything, std::cmp::Reverse(cut.promises.last().copied())));
        let caught = cuts.iter().find_map(|(image, cut)| survives(image.write().path(), &self.promises_of(cut)).err());
        println!("without a sync: {}", caught.expect("the missing sync is noticed").lines().last().unwrap_or_default());
    }

    /// The disk if the process, and not the machine, had died between its last write to such a file and the sync.
    pub fn killed_after_last_write(&self, extension: &str) -> Disk {
        let is_meant =
            |step: &Step| matches!(step, Step::Write(path, ..) if path.extension() == Some(extension.as_ref()));
        let (last, mut disk) = (self.steps.iter().rposition(|(_, step)| is_meant(step)).unwrap(), self.start.clone());
        self.steps[..=last].iter().for_each(|(_, step)| _ = disk.take(step));
        disk
    }

    pub fn has_step(&self, is_meant: impl Fn(&Step) -> bool) -> bool {
        self.steps.iter().any(|(_, step)| is_meant(step))
    }

    fn promises_of(&self, cut: &Cut) -> Vec<&P> {
        cut.promises.iter().map(|&position| &self.promises[position].1).collect()
    }

    fn cuts(&self, is_kept: impl Fn(&Step) -> bool, losses: impl Fn(usize) -> Vec<Loss>) -> BTreeMap<Image, Cut> {
        let (mut cuts, mut disk) = (BTreeMap::new(), self.start.clone());
        let latest_by = |length| self.promises.partition_point(|(made, _)| *made < length) - 1;
        for (position, (done, step)) in self.steps.iter().enumerate() {
            if is_kept(step) {
                disk.take(step);
            }
            // The disk stays like this until the next step is done.
            let next = self.steps.get(position + 1).map_or(usize::MAX, |(done, _)| *done);
            for loss in losses(position) {
                let what = match step {
                    Step::Write(path, ..) => format!("a write to {path:?}"),
                    step => format!("{step:?}"),
                };
                let story = format!("after a cut at step {position}, {what}, that loses {loss:?}");
                let cut = cuts.entry(disk.after(loss)).or_insert(Cut { story, loss, promises: BTreeSet::new() });
                cut.promises.extend(latest_by(*done)..=latest_by(next));
                if loss == Loss::Everything {
                    cut.loss = loss;
                }
            }
        }
        cuts
    }
}

//! Getting a task's image into the engine: it is there already, or is loaded from a file, or is pulled.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bollard::Docker;
use bollard::models::{CreateImageInfo, ImageInspect};
use bollard::query_parameters::{CreateImageOptions, ImportImageOptions};
use drover_dockerspec::Options;
use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::io::ReaderStream;

use super::api::{explain, found};
use super::credentials;
use super::inventory::Inventory;
use crate::dir::Dir;
use crate::lifecycle::StartError;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// A task keeps only its last few events, so each report of progress waits twice as long as the one before.
const FIRST_PROGRESS: Duration = Duration::from_secs(5);
const READ_BYTES: usize = 256 << 10;

/// When the last pull of an image that succeeded began. Its lock is the turn to fetch that image.
type Turn = tokio::sync::Mutex<Option<Instant>>;

#[derive(Default)]
pub(super) struct Images(Mutex<HashMap<String, Weak<Turn>>>);

/// One task's need of its image.
pub(super) struct Want<'a> {
    pub docker: Docker,
    pub options: &'a Options,
    pub task_dir: &'a Path,
    pub node_logins: Option<&'a Path>,
    pub note: &'a (dyn Fn(String) -> BoxFuture<'a, ()> + Sync),
}

impl Images {
    pub async fn obtain(&self, mut want: Want<'_>, inventory: &Inventory) -> Result<ImageInspect, StartError> {
        let Options { image, load, image_pull_timeout, .. } = want.options;
        let timeout = image_pull_timeout.unwrap_or(DEFAULT_TIMEOUT);
        want.docker.set_timeout(Duration::MAX);
        let obtained = tokio::time::timeout(timeout, self.fetch(want, inventory)).await;
        let late =
            |_| Err(format!("it took longer than its image_pull_timeout of {}", drover_model::Span::from(timeout)));
        let verb = if load.is_some() { "load" } else { "pull" };
        obtained.unwrap_or_else(late).map_err(|why| StartError::passing(format!("can't {verb} {image}: {why}")))
    }

    async fn fetch(&self, want: Want<'_>, inventory: &Inventory) -> Result<ImageInspect, String> {
        let (options, name, asked_at) = (want.options, want.options.image.to_string(), Instant::now());
        let inspect = || async { found(want.docker.inspect_image(&name).await).map_err(|error| explain(&error)) };
        let may_be_stale = options.force_pull || options.image.is_latest();
        inventory.using(&name).await;
        if !may_be_stale && let Some(image) = inspect().await? {
            return Ok(image);
        }
        let turn = self.turn(&name);
        let mut pulled_at = turn.lock().await;
        // So many tasks that start together make two pulls between them, at most.
        let is_fresh = !may_be_stale || (options.load.is_none() && pulled_at.is_some_and(|at| at >= asked_at));
        let was_there = match inspect().await? {
            Some(image) if is_fresh => return Ok(image),
            image => image.is_some(),
        };
        if let Some(file) = &options.load {
            want.load(file).await?;
        } else {
            let began = Instant::now();
            want.pull().await?;
            *pulled_at = Some(began);
        }
        let image = inspect().await?.ok_or("what was fetched has no image of that name")?;
        inventory.fetched(&name, image.id.as_deref().unwrap_or_default(), was_there).await;
        Ok(image)
    }

    fn turn(&self, name: &str) -> Arc<Turn> {
        let mut turns = self.0.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(name).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(name.into(), Arc::downgrade(&turn));
        turn
    }
}

impl Want<'_> {
    async fn pull(&self) -> Result<(), String> {
        let image = &self.options.image;
        let login = credentials::find(self.options, self.node_logins).await?;
        (self.note)(format!("Downloading image {image}")).await;
        let (from_image, tag) = (Some(image.repository().into()), Some(image.version().into()));
        let mut reports =
            self.docker.create_image(Some(CreateImageOptions { from_image, tag, ..Default::default() }), None, login);
        let (mut progress, mut pause) = (Progress::default(), FIRST_PROGRESS);
        let mut tell_at = Instant::now() + pause;
        loop {
            match tokio::time::timeout_at(tell_at, reports.try_next()).await {
                Ok(Ok(Some(report))) => progress.add(report),
                Ok(Ok(None)) => return Ok(()),
                Ok(Err(error)) => return Err(explain(&error)),
                Err(_) => {
                    (self.note)(format!("Downloading image {image}: {progress}")).await;
                    pause *= 2;
                    tell_at += pause;
                }
            }
        }
    }

    async fn load(&self, path: &str) -> Result<(), String> {
        let steps = std::iter::once("local").chain(path.split('/').filter(|step| !matches!(*step, "" | ".")));
        let file = Dir::open(self.task_dir).and_then(|dir| dir.read_below(steps));
        let file = file.map_err(|error| format!("local/{path}: {error}"))?;
        (self.note)(format!("Loading image {} from local/{path}", self.options.image)).await;
        let archive = ReaderStream::with_capacity(tokio::fs::File::from_std(file), READ_BYTES);
        let reports =
            self.docker.import_image_stream(ImportImageOptions { quiet: true, platform: None }, archive, None);
        reports.try_for_each(|_| async { Ok(()) }).await.map_err(|error| explain(&error))
    }
}

#[derive(Default)]
struct Progress(HashMap<String, Layer>);

#[derive(Default)]
struct Layer {
    received: i64,
    /// Zero until its download begins.
    size: i64,
    complete: bool,
}

impl Progress {
    fn add(&mut self, report: CreateImageInfo) {
        let (Some(id), Some(status)) = (report.id, report.status) else { return };
        // This one's ID is the tag.
        if status.starts_with("Pulling from") {
            return;
        }
        let layer = self.0.entry(id).or_default();
        match (status.as_str(), report.progress_detail) {
            ("Downloading", Some(detail)) => {
                (layer.received, layer.size) = (detail.current.unwrap_or(0), detail.total.unwrap_or(0))
            }
            ("Download complete", _) => layer.received = layer.size,
            ("Pull complete" | "Already exists", _) => layer.complete = true,
            _ => {}
        }
    }
}

impl std::fmt::Display for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.0.is_empty() {
            return f.write_str("waiting for the registry");
        }
        let mebibytes = |bytes: fn(&Layer) -> i64| self.0.values().map(bytes).fold(0, i64::saturating_add) >> 20;
        let (received, size) = (mebibytes(|layer| layer.received), mebibytes(|layer| layer.size));
        let complete = self.0.values().filter(|layer| layer.complete).count();
        write!(f, "{complete} of {} layers, {received} of {size} MiB so far", self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn progress_counts_layers_and_bytes() {
        let mut progress = Progress::default();
        let bytes = |current: i64, total: i64| json!({"current": current << 20, "total": total << 20});
        for report in [
            json!({"status": "Pulling from app", "id": "1"}),
            json!({"status": "Already exists", "id": "a"}),
            json!({"status": "Downloading", "id": "b", "progressDetail": bytes(1, 10)}),
            json!({"status": "Downloading", "id": "c", "progressDetail": bytes(5, 30)}),
            json!({"status": "Download complete", "id": "b"}),
            json!({"status": "Extracting", "id": "b", "progressDetail": bytes(2, 10)}),
        ] {
            progress.add(serde_json::from_value(report).unwrap());
        }
        assert_eq!(progress.to_string(), "1 of 3 layers, 15 of 40 MiB so far");
    }
}

//! The images that this node fetched, which are the only ones that it removes.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bollard::Docker;
use bollard::errors::Error;
use bollard::query_parameters::RemoveImageOptions;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::api::{self, found};

const FORMAT: u32 = 1;
/// However briefly images are kept, one that a task is about to start with stays for this long.
const MIN_KEPT: Duration = Duration::from_secs(5);

pub(super) struct Inventory {
    path: PathBuf,
    /// Held while an image is removed, so that no task finds it and then loses it.
    images: Mutex<Vec<Fetched>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    images: Vec<Fetched>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Fetched {
    name: String,
    /// The name may since have been given to another.
    id: String,
    #[serde(skip, default = "Instant::now")]
    used_at: Instant,
}

impl Inventory {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let path = dir.join("images");
        let images = match std::fs::read(&path).map(|text| serde_json::from_slice(&text)) {
            Ok(Ok(Stored { format: FORMAT, images })) => images,
            Ok(Ok(Stored { format, .. })) => {
                return Err(io::Error::other(format!("{} has format {format}, of a newer Drover", path.display())));
            }
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            // It is not synced, since all that a crash can cost is that some images stay.
            Ok(Err(_)) | Err(_) => Vec::new(),
        };
        Ok(Self { path, images: images.into() })
    }

    pub async fn using(&self, name: &str) {
        let mut images = self.images.lock().await;
        images.iter_mut().filter(|image| image.name == name).for_each(|image| image.used_at = Instant::now());
    }

    /// A name that somebody else had put in the engine stays theirs, even when a pull brings it up to date.
    pub async fn fetched(&self, name: &str, id: &str, was_there: bool) {
        let mut images = self.images.lock().await;
        if !was_there || images.iter().any(|image| image.name == name) {
            images.retain(|image| image.name != name || image.id != id);
            images.push(Fetched { name: name.into(), id: id.into(), used_at: Instant::now() });
            self.store(&images).await;
        }
    }

    /// Removes those that no container, whoever's, has used for `keep`.
    pub async fn collect(&self, docker: &Docker, keep: Duration) -> Result<(), Error> {
        let known =
            BTreeSet::from_iter(self.images.lock().await.iter().map(|image| (image.name.clone(), image.id.clone())));
        if known.is_empty() {
            return Ok(());
        }
        let containers = api::containers(docker, None).await?;
        let in_use: HashSet<_> = containers.into_iter().filter_map(|container| container.image_id).collect();
        for (name, id) in known {
            let mut images = self.images.lock().await;
            let Some(position) = images.iter().position(|image| image.name == name && image.id == id) else { continue };
            if in_use.contains(&id) {
                images[position].used_at = Instant::now();
            } else if images[position].used_at.elapsed() >= keep.max(MIN_KEPT) {
                match remove(docker, &name, &id).await {
                    Ok(()) => tracing::info!("removed the unused image {name}"),
                    // A container or another image has come to need it.
                    Err(error) if api::is_conflict(&error) => continue,
                    Err(error) => return Err(error),
                }
                images.remove(position);
                self.store(&images).await;
            }
        }
        Ok(())
    }

    async fn store(&self, images: &[Fetched]) {
        let stored = async {
            let (text, new) = (
                serde_json::to_vec(&Stored { format: FORMAT, images: images.into() })?,
                self.path.with_extension("new"),
            );
            tokio::fs::write(&new, text).await?;
            tokio::fs::rename(&new, &self.path).await
        };
        if let Err(error) = stored.await {
            tracing::warn!("can't write {}, so some images may never be removed: {error}", self.path.display());
        }
    }
}

/// Takes away only the node's own name for the image, if it has others.
async fn remove(docker: &Docker, name: &str, id: &str) -> Result<(), Error> {
    let target = if found(docker.inspect_image(name).await)?.is_some_and(|image| image.id.as_deref() == Some(id)) {
        name
    } else if found(docker.inspect_image(id).await)?.is_some_and(|image| image.repo_tags.unwrap_or_default().is_empty())
    {
        id
    } else {
        return Ok(());
    };
    found(docker.remove_image(target, None::<RemoveImageOptions>, None).await).map(drop)
}

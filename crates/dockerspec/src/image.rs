//! The name of an image.

use std::fmt;

/// `[REGISTRY/]PATH[:TAG][@DIGEST]`. It has no character, and no step, that means something else in a URL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    repository: String,
    tag: Option<String>,
    digest: Option<String>,
}

impl Image {
    /// The registry of an image that names none.
    pub const HUB: &str = "docker.io";
    const MAX_BYTES: usize = 512;

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix("https://").unwrap_or(text);
        let (named, digest) = text.split_once('@').map_or((text, None), |(named, digest)| (named, Some(digest)));
        let tagged = named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (repository, tag) = tagged.map_or((named, None), |(repository, tag)| (repository, Some(tag)));
        let (host, path) = split_host(repository);
        let is_valid = text.len() <= Self::MAX_BYTES
            && host.is_none_or(|host| is_word(host, ".-:"))
            && path.split('/').all(|step| is_word(step, "._-") && step == step.to_lowercase())
            && tag.is_none_or(|tag| is_word(&tag.replace('_', "a"), ".-"))
            && digest.is_none_or(|digest| is_word(digest, ":") && digest.contains(':'));
        let owned = |part: Option<&str>| part.map(String::from);
        is_valid.then(|| Self { repository: repository.into(), tag: owned(tag), digest: owned(digest) })
    }

    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// What to ask a registry for: the digest, or else the tag.
    pub fn version(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).unwrap_or("latest")
    }

    /// Whether a copy on the node may be out of date.
    pub fn is_latest(&self) -> bool {
        self.version() == "latest"
    }

    pub fn registry(&self) -> &str {
        split_host(&self.repository).0.unwrap_or(Self::HUB)
    }
}

/// As the engine knows it, which is without the tag if there is a digest.
impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.repository, if self.digest.is_some() { '@' } else { ':' }, self.version())
    }
}

fn split_host(repository: &str) -> (Option<&str>, &str) {
    match repository.split_once('/') {
        Some((first, path)) if first.contains(['.', ':']) || first == "localhost" => (Some(first), path),
        _ => (None, repository),
    }
}

fn is_word(text: &str, also: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c))
}

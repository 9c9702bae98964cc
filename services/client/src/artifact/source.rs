//! Reads an artifact's `source` and `options`. No error here repeats them, since they may hold credentials.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use drover_model::job::{Artifact, ArtifactProtocol};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::checksum::Checksum;
use super::format::Format;

pub struct Source {
    pub origin: Origin,
    pub headers: HeaderMap,
    /// What follows `//`: the one part of the archive or repository that is wanted.
    pub part: String,
    /// Fit for an event.
    pub shown: String,
}

pub enum Origin {
    Web(Box<Download>),
    Git(Repository),
}

pub struct Download {
    pub url: Url,
    /// What a lone file is called.
    pub name: String,
    pub format: Format,
    pub proof: Option<Proof>,
}

pub enum Proof {
    Given(Checksum),
    /// In a list at this address, under this name.
    Listed(Url, String),
}

pub struct Repository {
    /// Without a password, so that it can be an argument and stay in the clone.
    pub remote: String,
    /// With it.
    pub secret_remote: Option<Url>,
    pub revision: Option<String>,
    pub depth: Option<u32>,
    pub ssh_key: Option<Vec<u8>>,
}

type Options = BTreeMap<String, String>;

impl Source {
    /// `artifact` has been interpolated.
    pub fn parse(artifact: &Artifact) -> Result<Self> {
        let (protocol, address) = ArtifactProtocol::of(&artifact.source).map_err(anyhow::Error::msg)?;
        let (address, query) = address.split_once('?').unwrap_or((address, ""));
        let after_scheme = address.find("://").map_or(0, |at| at + 3);
        let (address, part) = match address[after_scheme..].split_once("//") {
            Some((before, part)) => (&address[..after_scheme + before.len()], part),
            None => (address, ""),
        };
        let (options, query) = sort_options(protocol, query, &artifact.options)?;
        let mut part = part.to_owned();
        let (origin, shown) = match protocol {
            ArtifactProtocol::Http => download(address, &query, options)?,
            ArtifactProtocol::Git => repository(address, &mut part, options)?,
        };
        let is_lone_file = matches!(&origin, Origin::Web(download) if !download.format.has_entries());
        ensure!(part.is_empty() || !is_lone_file, "\"//\" picks a part of an archive, and this source is not one");
        Ok(Self { origin, headers: headers(&artifact.headers)?, part, shown })
    }
}

/// Gives the options that are meant for the node, and the query for the server. What is left of the source's own
/// query stays exactly as it was written, since it may be signed.
fn sort_options(protocol: ArtifactProtocol, query: &str, given: &Options) -> Result<(Options, String)> {
    let (mut own, mut theirs) = (Options::new(), Vec::new());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        if protocol.options().contains(&name) || protocol == ArtifactProtocol::Git {
            protocol.allow(name).map_err(anyhow::Error::msg)?;
            own.insert(name.to_owned(), decoded(value));
        } else {
            theirs.push(pair.to_owned());
        }
    }
    for (name, value) in given {
        protocol.allow(name).map_err(anyhow::Error::msg)?;
        if protocol.options().contains(&name.as_str()) {
            own.insert(name.clone(), value.clone());
        } else {
            theirs.push(form_urlencoded::Serializer::new(String::new()).append_pair(name, value).finish());
        }
    }
    own.retain(|_, value| !value.is_empty());
    Ok((own, theirs.join("&")))
}

fn download(address: &str, query: &str, mut options: Options) -> Result<(Origin, String)> {
    let mut url = web_address(address).context("the source")?;
    url.set_query(Some(query).filter(|query| !query.is_empty()));
    let served = decoded(url.path().rsplit('/').next().unwrap_or_default());
    let (format, stem) = match options.remove("archive").as_deref() {
        None | Some("true" | "1") => Format::of_file(&served),
        Some("false" | "0") => (Format::PLAIN, served.as_str()),
        Some(kind) => (Format::named(kind).with_context(|| format!("there is no archive type {kind:?}"))?, &*served),
    };
    let name = options.remove("filename").unwrap_or_else(|| stem.to_owned());
    let proof = options.remove("checksum").map(|text| match text.strip_prefix("file:") {
        Some(list) => web_address(list).context("the checksum file").map(|list| Proof::Listed(list, served.clone())),
        None => Checksum::parse(&text).map(Proof::Given),
    });
    let shown = without_secrets(&url);
    Ok((Origin::Web(Box::new(Download { url, name, format, proof: proof.transpose()? })), shown))
}

fn repository(address: &str, part: &mut String, mut options: Options) -> Result<(Origin, String)> {
    let (remote, secret_remote) = if address.contains("://") {
        let url = Url::parse(address).context("the source is not a URL")?;
        match url.scheme() {
            "http" | "https" => (without_secrets(&url), Some(url).filter(|url| url.authority().contains('@'))),
            "ssh" | "git" if url.password().is_none() => (url.into(), None),
            "ssh" | "git" => bail!("git takes a password only over HTTP"),
            other => bail!("git over {other:?} is not supported"),
        }
    } else if address.split('/').next().is_some_and(|host| host.contains(':')) {
        ensure!(!address.starts_with('-') && !address.contains("::"), "the source is not a repository's address");
        (address.to_owned(), None)
    } else {
        let steps = Vec::from_iter(address.splitn(4, '/'));
        let [host, owner, name, rest @ ..] = steps.as_slice() else { bail!("the source names no repository") };
        ensure!(ArtifactProtocol::FORGES.contains(host), "a repository's address needs a scheme, such as https://");
        match rest {
            // GitLab's groups nest, so only `//` can tell where such a repository's name ends.
            [_] if !part.is_empty() => (format!("https://{address}"), None),
            _ => {
                part.extend(rest.iter().copied());
                (format!("https://{host}/{owner}/{}.git", name.trim_end_matches(".git")), None)
            }
        }
    };
    let revision = options.remove("ref");
    ensure!(revision.as_ref().is_none_or(|name| !name.starts_with('-')), "ref can't start with \"-\"");
    let depth = options.remove("depth").map(|depth| depth.parse()).transpose().context("depth must be a number")?;
    let ssh_key = options.remove("sshkey").map(|key| BASE64_STANDARD.decode(String::from_iter(key.split_whitespace())));
    let ssh_key = ssh_key.map(|key| key.ok().context("sshkey must be in base64")).transpose()?;
    let (shown, depth) = (remote.clone(), depth.filter(|&depth| depth > 0));
    Ok((Origin::Git(Repository { remote, secret_remote, revision, depth, ssh_key }), shown))
}

fn web_address(text: &str) -> Result<Url> {
    let url = Url::parse(text).context("it is not a URL")?;
    ensure!(matches!(url.scheme(), "http" | "https"), "it must start with http:// or https://");
    Ok(url)
}

fn without_secrets(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn headers(given: &Options) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in given {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, value) = header.with_context(|| format!("the header {name:?} has a character that HTTP forbids"))?;
        headers.try_append(name, value)?;
    }
    Ok(headers)
}

//! Clones a repository with the node's own `git`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::header::HeaderMap;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

use super::limits::Budget;
use super::source::Repository;
use super::tree;

/// All that git is given of the client's environment.
const PASSED_ON: [&str; 7] =
    ["PATH", "http_proxy", "https_proxy", "no_proxy", "HTTPS_PROXY", "NO_PROXY", "GIT_SSL_CAINFO"];
/// Git has no limit on size, so its directory is weighed as it works.
const WEIGH_EVERY: Duration = Duration::from_secs(1);
const MAX_COMPLAINT_BYTES: u64 = 4096;

/// `scratch` is for files that must not stay.
pub async fn clone(from: &Repository, headers: &HeaderMap, into: &Path, scratch: &Path, budget: &Budget) -> Result<()> {
    let git = Git { from, environment: environment(from, headers, scratch)?, into, scratch, budget };
    let depth = from.depth.map(|depth| format!("--depth={depth}"));
    let (depth, revision) = (depth.as_deref(), from.revision.as_deref());
    if let Some(depth) = depth {
        // Unlike a shallow clone, this can start at a commit as well as at a branch or a tag.
        git.run(&["init", "--quiet"]).await?;
        git.run(&["remote", "add", "--", "origin", &from.remote]).await?;
        git.run(&["fetch", "--quiet", depth, "--", "origin", revision.unwrap_or("HEAD")]).await?;
        git.run(&["checkout", "--quiet", "FETCH_HEAD", "--"]).await?;
    } else {
        git.run(&["clone", "--quiet", "--", &from.remote, "."]).await?;
        if let Some(revision) = revision {
            git.run(&["checkout", "--quiet", revision, "--"]).await?;
        }
    }
    if into.join(".gitmodules").exists() {
        git.run(&Vec::from_iter(["submodule", "--quiet", "update", "--init", "--recursive"].into_iter().chain(depth)))
            .await?;
    }
    git.weigh().await
}

/// Credentials travel in the environment, which other users can't read and the clone does not keep.
fn environment(from: &Repository, headers: &HeaderMap, scratch: &Path) -> Result<Vec<(String, String)>> {
    let mut all = Vec::from_iter(PASSED_ON.iter().filter_map(|&name| Some((name.into(), std::env::var(name).ok()?))));
    let mut set = |name: &str, value: &str| all.push((name.to_owned(), value.to_owned()));
    set("GIT_TERMINAL_PROMPT", "0");
    // Neither the source nor a submodule may read the node's files, or run a command.
    set("GIT_ALLOW_PROTOCOL", "http:https:ssh:git");
    if let Some(key) = &from.ssh_key {
        let path = scratch.join("key");
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        file.write_all(key.trim_ascii_end()).and_then(|()| file.write_all(b"\n"))?;
        set("ARTIFACT_KEY", &path.to_string_lossy());
        set("GIT_SSH_COMMAND", "ssh -o BatchMode=yes -o IdentitiesOnly=yes -i \"$ARTIFACT_KEY\"");
    } else {
        set("GIT_SSH_COMMAND", "ssh -o BatchMode=yes");
    }
    let login = from.secret_remote.iter().map(|url| (format!("url.{url}.insteadOf"), from.remote.clone()));
    let headers = headers.iter().map(|(name, value)| {
        (format!("http.{}.extraHeader", from.remote), format!("{name}: {}", String::from_utf8_lossy(value.as_bytes())))
    });
    let settings = Vec::from_iter(login.chain(headers));
    set("GIT_CONFIG_COUNT", &settings.len().to_string());
    for (position, (key, value)) in settings.iter().enumerate() {
        set(&format!("GIT_CONFIG_KEY_{position}"), key);
        set(&format!("GIT_CONFIG_VALUE_{position}"), value);
    }
    Ok(all)
}

struct Git<'a> {
    from: &'a Repository,
    environment: Vec<(String, String)>,
    into: &'a Path,
    scratch: &'a Path,
    budget: &'a Budget,
}

impl Git<'_> {
    async fn run(&self, arguments: &[&str]) -> Result<()> {
        let complaints = self.scratch.join("stderr");
        let mut command = Command::new("git");
        command.args(arguments).current_dir(self.into).env_clear().envs(self.environment.iter().cloned());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&complaints)?).process_group(0);
        let mut running = Group(command.spawn().context("can't run git")?);
        let status = loop {
            match tokio::time::timeout(WEIGH_EVERY, running.0.wait()).await {
                Ok(status) => break status?,
                Err(_) => self.weigh().await?,
            }
        };
        if status.success() {
            return Ok(fs::remove_file(complaints)?);
        }
        let mut said = Vec::new();
        File::open(complaints)?.take(MAX_COMPLAINT_BYTES).read_to_end(&mut said)?;
        bail!("git {}: {}", arguments[0], self.cleaned(&String::from_utf8_lossy(&said)))
    }

    async fn weigh(&self) -> Result<()> {
        let (scratch, budget) = (self.scratch.to_owned(), self.budget.fresh());
        tokio::task::spawn_blocking(move || tree::weigh(&scratch, budget)).await?
    }

    /// One line, without the credentials.
    fn cleaned(&self, said: &str) -> String {
        let lines = said.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("remote:"));
        let mut said = Vec::from_iter(lines.take(2)).join("; ");
        // A user without a password is a token.
        let secret = self.from.secret_remote.as_ref().map(|url| url.password().unwrap_or(url.username()));
        if let Some(secret) = secret.filter(|secret| !secret.is_empty()) {
            said = said.replace(secret, "***");
            said = said.replace(&*percent_encoding::percent_decode_str(secret).decode_utf8_lossy(), "***");
        }
        said
    }
}

/// Git and its helpers, which end with this value.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // A child has an ID only until it is reaped, so the number can't have passed to another.
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

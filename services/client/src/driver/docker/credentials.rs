//! The login for a registry: the task's own, or else the node's. No error from here quotes either.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bollard::auth::DockerCredentials;
use drover_dockerspec::{Image, Options};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// What `docker login` calls Docker Hub.
const HUB_ADDRESS: &str = "https://index.docker.io/v1/";

/// The part of Docker's `config.json` that is about registries.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    auths: Option<BTreeMap<String, Entry>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    /// `USERNAME:PASSWORD`, in base64.
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
    identitytoken: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperAnswer {
    username: String,
    secret: String,
}

/// The file is read for each pull, so a new login needs no restart.
pub(super) async fn find(options: &Options, node_file: Option<&Path>) -> Result<Option<DockerCredentials>, String> {
    let auth = options.auth.clone();
    if auth.username.is_some() || auth.password.is_some() {
        let (username, password, email, serveraddress) =
            (auth.username, auth.password, auth.email, auth.server_address);
        return Ok(Some(DockerCredentials { username, password, email, serveraddress, ..Default::default() }));
    }
    let Some(path) = node_file else { return Ok(None) };
    match in_file(path, options.image.registry()).await {
        Err(_) if options.auth_soft_fail => Ok(None),
        found => found.map_err(|why| format!("can't get a login from {}: {why}", path.display())),
    }
}

async fn in_file(path: &Path, registry: &str) -> Result<Option<DockerCredentials>, String> {
    let text = tokio::fs::read_to_string(path).await.map_err(|error| error.to_string())?;
    let file: File = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("line {} is not as `docker login` writes it", error.line()))?;
    let registry = host(registry);
    let address = if registry == Image::HUB { HUB_ADDRESS } else { registry };
    let helper = lookup(file.cred_helpers, registry).or(file.creds_store).filter(|helper| !helper.is_empty());
    let login = match (helper, lookup(file.auths, registry)) {
        (Some(helper), _) => ask(&format!("docker-credential-{helper}"), address).await?,
        (None, Some(entry)) => Some(entry.login().ok_or_else(|| format!("its auth for {registry} can't be decoded"))?),
        (None, None) => None,
    };
    Ok(login.map(|login| DockerCredentials { serveraddress: Some(address.into()), ..login }))
}

fn lookup<T>(entries: Option<BTreeMap<String, T>>, registry: &str) -> Option<T> {
    entries?.into_iter().find_map(|(address, entry)| (host(&address) == registry).then_some(entry))
}

fn host(address: &str) -> &str {
    let address = address.split_once("://").map_or(address, |(_, rest)| rest);
    match address.split('/').next().unwrap_or(address) {
        "index.docker.io" | "registry-1.docker.io" => Image::HUB,
        host => host,
    }
}

impl Entry {
    fn login(self) -> Option<DockerCredentials> {
        let Self { auth, mut username, mut password, identitytoken } = self;
        if let Some(auth) = auth.filter(|auth| !auth.is_empty()) {
            let both = String::from_utf8(BASE64_STANDARD.decode(auth.trim()).ok()?).ok()?;
            (username, password) = both.split_once(':').map(|(name, word)| (Some(name.into()), Some(word.into())))?;
        }
        Some(DockerCredentials { username, password, identitytoken, ..Default::default() })
    }
}

/// Runs a credential helper.
async fn ask(program: &str, address: &str) -> Result<Option<DockerCredentials>, String> {
    let run = async {
        let mut command = Command::new(program);
        command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let mut helper = command.spawn()?;
        if let Some(mut input) = helper.stdin.take() {
            // One that has a single login need not read this.
            let _ = input.write_all(address.as_bytes()).await;
        }
        helper.wait_with_output().await
    };
    let output = run.await.map_err(|error| format!("can't run {program}: {error}"))?;
    match serde_json::from_slice(&output.stdout) {
        Ok(HelperAnswer { username, secret }) if username == "<token>" => {
            Ok(Some(DockerCredentials { identitytoken: Some(secret), ..Default::default() }))
        }
        Ok(HelperAnswer { username, secret }) => {
            Ok(Some(DockerCredentials { username: Some(username), password: Some(secret), ..Default::default() }))
        }
        Err(_) if output.stdout.starts_with(b"credentials not found") => Ok(None),
        Err(_) => Err(format!("{program} gave none, and ended with {}", output.status)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::tests::options;
    use super::*;

    async fn password(file: &str, config: Value) -> Result<Option<String>, String> {
        let saved = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&saved, file).unwrap();
        Ok(find(&options(config), Some(saved.path())).await?.and_then(|login| login.password))
    }

    #[tokio::test]
    async fn a_login_goes_only_to_its_own_registry() {
        let auths = json!({
            HUB_ADDRESS: {"auth": BASE64_STANDARD.encode("me:hub:word")},
            "https://example.com:5000/v2/": {"username": "me", "password": "private"},
        });
        let file = format!("\u{feff}{:#}", json!({"auths": auths, "credHelpers": null})).replace('\n', "\r\n");
        for (config, expected) in [
            (json!({"image": "team/app"}), Some("hub:word")),
            (json!({"image": "example.com:5000/app"}), Some("private")),
            (json!({"image": "example.com/app"}), None),
            (json!({"image": "docker.io.example.com/app"}), None),
            (json!({"auth": {"username": "me", "password": "own"}}), Some("own")),
        ] {
            assert_eq!(password(&file, config).await.unwrap().as_deref(), expected);
        }
    }

    #[tokio::test]
    async fn a_bad_file_is_not_quoted_and_can_be_done_without() {
        for file in [
            r#"{"auths": "hunter2"}"#,
            r#"{"auths": {"docker.io": {"auth": "hunter2"}}}"#,
            r#"{"credsStore": "absent"}"#,
        ] {
            assert!(!password(file, json!({})).await.unwrap_err().contains("hunter2"));
            assert_eq!(password(file, json!({"auth_soft_fail": true})).await, Ok(None));
        }
    }
}

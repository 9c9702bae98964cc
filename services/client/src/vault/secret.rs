//! Reading a secret with a task's token, and knowing when to read it again.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;
use xxhash_rust::xxh3::xxh3_64;

use super::{Pass, Term, Token, VaultError};

#[derive(Clone, Serialize, Deserialize)]
pub struct Secret {
    /// As templates see it. `Null` if there is none.
    pub value: Value,
    pub lease: Lease,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Lease {
    /// Tells the token that it was read with from a later one.
    token: u64,
    life: Life,
}

#[derive(Clone, Serialize, Deserialize)]
enum Life {
    /// Reading it again gives the same, unless it has been changed.
    Stored { reread: Duration },
    /// It was made for this request, so asking again would make another. Without a `lease` it can't be renewed.
    Issued { lease: Option<String>, term: Term },
}

impl Lease {
    pub fn is_issued(&self) -> bool {
        matches!(self.life, Life::Issued { .. })
    }
}

impl Pass {
    /// Reads `path`, or writes `data` to it.
    pub async fn fetch(&self, path: &str, data: Option<&BTreeMap<String, String>>) -> Result<Secret, String> {
        let token = self.current().await;
        let fetching = async {
            let versioned = self.in_versioned_store(&token, path, "data").await?;
            let path = versioned.as_deref().unwrap_or(path);
            match data {
                None => self.vault.api.get(&token, path).await,
                Some(data) if versioned.is_some() => self.vault.api.put(&token, path, &json!({ "data": data })).await,
                Some(data) => self.vault.api.put(&token, path, &json!(data)).await,
            }
        };
        let answer = fetching.await.map_err(|error| self.explain(&error))?;
        let life = life(&answer, data.is_some(), self.vault.refresh());
        let value = if answer.is_null() && data.is_none() { Value::Null } else { as_go_names_it(&answer) };
        Ok(Secret { value, lease: Lease { token: xxh3_64(token.secret.as_bytes()), life } })
    }

    pub async fn list(&self, path: &str) -> Result<Secret, String> {
        let token = self.current().await;
        let listing = async {
            let versioned = self.in_versioned_store(&token, path, "metadata").await?;
            self.vault.api.get(&token, &format!("{}?list=true", versioned.as_deref().unwrap_or(path))).await
        };
        let answer = listing.await.map_err(|error| self.explain(&error))?;
        let lease =
            Lease { token: xxh3_64(token.secret.as_bytes()), life: Life::Stored { reread: self.vault.refresh() } };
        Ok(Secret { value: answer["data"]["keys"].as_array().cloned().unwrap_or_default().into(), lease })
    }

    /// Keeps the secret alive, and returns when it is to be fetched again. A lease ends with its token.
    pub async fn outlast(&self, lease: Lease) {
        let token = self.current().await;
        if xxh3_64(token.secret.as_bytes()) == lease.token {
            tokio::select! {
                _ = self.other_than(&token.secret) => {}
                () = self.sustain(&token, lease.life) => {}
            }
        }
    }

    async fn sustain(&self, token: &Token, life: Life) {
        let (lease, mut term) = match life {
            Life::Stored { reread } => return sleep(reread).await,
            Life::Issued { lease, term } => (lease, term),
        };
        loop {
            sleep(term.pause(SystemTime::now()).min(self.vault.refresh())).await;
            if let Some(id) = &lease {
                let request = json!({ "lease_id": id, "increment": term.length.as_secs() });
                match self.vault.api.put(token, "sys/leases/renew", &request).await {
                    Ok(answer) => term.renew(SystemTime::now(), answer["lease_duration"].as_u64().unwrap_or(0)),
                    // Vault answers so for a lease whose database is away, too. One that has run out, it refuses.
                    Err(VaultError::Unavailable(_)) => continue,
                    Err(VaultError::Refused { .. }) => return,
                }
            }
            if term.is_ending(SystemTime::now()) {
                return;
            }
        }
    }

    /// A denial may mean that the token is gone.
    fn explain(&self, error: &VaultError) -> String {
        if error.is_denial() {
            self.doubt.notify_one();
        }
        error.to_string()
    }

    /// Version 2 of the key-value store keeps each secret under `data/` and `metadata/`, which users may leave out.
    async fn in_versioned_store(&self, token: &Token, path: &str, part: &str) -> Result<Option<String>, VaultError> {
        let bare = path.split('?').next().unwrap_or_default();
        let mount = match self.vault.api.get(token, &format!("sys/internal/ui/mounts/{bare}")).await {
            Err(VaultError::Refused { .. }) => return Ok(None),
            answer => answer?["data"].take(),
        };
        Ok(mount["path"]
            .as_str()
            .filter(|_| mount["options"]["version"] == "2")
            .map(|root| with_part(path, root, part)))
    }
}

/// `mount` ends in a slash. Vault may put the token's namespace before it, and `path` may begin with another.
fn with_part(path: &str, mount: &str, part: &str) -> String {
    let (bare, query) = path.split_at(path.find('?').unwrap_or(path.len()));
    let (steps, mount) = (Vec::from_iter(bare.split('/')), Vec::from_iter(mount.split_terminator('/')));
    let mut lengths = (1..=mount.len()).rev();
    let within = lengths.find(|&length| steps.starts_with(&mount[mount.len() - length..]));
    let within = within.or_else(|| (1..=steps.len()).find(|&length| steps[..length].ends_with(&mount)));
    match within.map(|length| steps.split_at(length)) {
        Some((_, ["data" | "metadata" | "subkeys", ..])) | None => path.to_owned(),
        Some((root, rest)) => format!("{}/{part}/{}{query}", root.join("/"), rest.join("/")),
    }
}

fn life(answer: &Value, was_written: bool, refresh: Duration) -> Life {
    let (now, data) = (SystemTime::now(), &answer["data"]);
    let seconds = |value: &Value| value.as_u64().filter(|&seconds| seconds > 0);
    let id = answer["lease_id"].as_str().filter(|id| !id.is_empty());
    if id.is_none() && !was_written {
        // A static role says when it will next be rotated.
        let rotation = seconds(&data["rotation_period"]).and(data["ttl"].as_u64()).map(|ttl| ttl.saturating_add(1));
        let hint = rotation.or(seconds(&answer["lease_duration"])).map_or(refresh, Duration::from_secs);
        return Life::Stored { reread: hint.min(refresh) };
    }
    let unix = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let certificate = seconds(&data["expiration"]).map(|end| end.saturating_sub(unix).max(1));
    let length = certificate.or(seconds(&answer["lease_duration"])).or(seconds(&answer["auth"]["lease_duration"]));
    let lease = id.filter(|_| answer["renewable"] == true).map(String::from);
    Life::Issued { lease, term: Term::new(now, length.unwrap_or(0)) }
}

fn as_go_names_it(answer: &Value) -> Value {
    let auth = answer["auth"].is_object().then(|| {
        let auth = &answer["auth"];
        json!({
            "ClientToken": auth["client_token"],
            "Accessor": auth["accessor"],
            "Policies": auth["policies"],
            "Metadata": auth["metadata"],
            "LeaseDuration": auth["lease_duration"],
            "Renewable": auth["renewable"],
        })
    });
    json!({
        "LeaseID": answer["lease_id"],
        "LeaseDuration": answer["lease_duration"],
        "Renewable": answer["renewable"],
        "Data": answer["data"],
        "Warnings": answer["warnings"],
        "Auth": auth,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_versioned_path_gets_its_part_whichever_side_names_the_namespace() {
        for (path, mount, whole) in [
            ("kv/app?version=2", "kv/", "kv/data/app?version=2"),
            ("kv", "kv/", "kv/data/"),
            ("kv/data/app", "kv/", "kv/data/app"),
            ("kv/database", "kv/", "kv/data/database"),
            ("a/kv/kv/app", "a/kv/", "a/kv/data/kv/app"),
            ("kv/app", "corp/team/kv/", "kv/data/app"),
            ("kv/data/app", "team/kv/", "kv/data/app"),
            ("team/kv/app", "corp/team/kv/", "team/kv/data/app"),
            ("team/kv/app", "kv/", "team/kv/data/app"),
        ] {
            assert_eq!(with_part(path, mount, "data"), whole);
        }
    }
}

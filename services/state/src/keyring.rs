//! The keys that variables are sealed with. They are in a file of the operator's, and never in the ledger.
//!
//! A key's line names its format. Format 1 is AES-256-GCM, bound to the variable's namespace and path. The nonce is a
//! MAC of the request's ID and all that is sealed, so a resend makes the same bytes and is known for what it is, while
//! equal values of different requests look unrelated.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use drover_ledger::Ledger;
use drover_model::{Contents, Excerpt, Items, KeyId, Refusal, Sealed, VariableKey, codec};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac::{self, HMAC_SHA256};
use ring::rand::SystemRandom;
use tonic::Status;

const FORMAT_1: &str = "drover-key-1:";
const KEY_BYTES: usize = 32;

/// The first key seals, and any opens.
#[derive(Default)]
pub struct Keyring(Vec<Key>);

struct Key {
    id: KeyId,
    cipher: LessSafeKey,
    nonces: hmac::Key,
}

/// Adds a new key at the end of a keyring, which is made if there is none.
pub fn add_key(path: &Path) -> Result<KeyId> {
    let before = if path.exists() { Keyring::read(path).and(Ok(fs::read_to_string(path)?))? } else { String::new() };
    let secret = ring::rand::generate(&SystemRandom::new()).map_err(|_| anyhow!("can't draw a random key"))?.expose();
    let id = Key::derive(&secret).id;
    let gap = if before.is_empty() || before.ends_with('\n') { "" } else { "\n" };
    let write = || {
        let mut file = OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
        let line = format!("{gap}{FORMAT_1}{} # {id}\n", BASE64_STANDARD.encode(secret));
        // Half a line, left by a full disk, would keep every key from being read.
        file.write_all(line.as_bytes()).inspect_err(|_| _ = file.set_len(before.len() as u64))?;
        file.sync_all()?;
        crate::sync_directory(std::path::absolute(path)?.parent().unwrap_or(path))
    };
    write().with_context(|| format!("can't write the keyring {}", path.display()))?;
    Ok(id)
}

impl Key {
    fn derive(secret: &[u8; KEY_BYTES]) -> Self {
        let part = |purpose: &str| hmac::sign(&hmac::Key::new(HMAC_SHA256, secret), purpose.as_bytes());
        let cipher = UnboundKey::new(&AES_256_GCM, part("cipher").as_ref()).expect("SHA-256 is as long as the key");
        Self {
            id: KeyId(u64::from_be_bytes(start(&part("id")))),
            cipher: LessSafeKey::new(cipher),
            nonces: hmac::Key::new(HMAC_SHA256, part("nonces").as_ref()),
        }
    }

    fn seal(&self, request: &[u8], variable: &VariableKey, items: &Items) -> Sealed {
        let nonce: [u8; NONCE_LEN] = start(&hmac::sign(&self.nonces, &codec::encode(&(request, variable, items))));
        let mut text = codec::encode(items).to_vec();
        let sealed =
            self.cipher.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), bond(variable), &mut text);
        sealed.expect("a variable is far shorter than the cipher's limit");
        Sealed { key: self.id, bytes: [&nonce[..], &text].concat().into() }
    }

    fn open(&self, variable: &VariableKey, sealed: &[u8]) -> Option<Items> {
        let (nonce, text) = sealed.split_first_chunk()?;
        let mut text = text.to_vec();
        let opened = self.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), bond(variable), &mut text).ok()?;
        codec::decode(opened).ok()
    }
}

fn start<const N: usize>(tag: &hmac::Tag) -> [u8; N] {
    *tag.as_ref().first_chunk().expect("SHA-256 is longer than a nonce or an ID")
}

/// A namespace's name has no slash, so no two variables have the same.
fn bond(variable: &VariableKey) -> Aad<String> {
    Aad::from(format!("{}/{}", variable.namespace, variable.path))
}

impl Keyring {
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).with_context(|| format!("can't read the keyring {}", path.display()))?;
        Self::parse(&text).with_context(|| format!("can't use the keyring {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let lines = text.trim_start_matches('\u{feff}').lines().map(|line| line.split('#').next().unwrap_or("").trim());
        let key = |(line, number): (&str, usize)| {
            let secret =
                line.strip_prefix(FORMAT_1).and_then(|text| BASE64_STANDARD.decode(text).ok()?.try_into().ok());
            secret.map(|secret| Key::derive(&secret)).with_context(|| format!("line {number} is not a key"))
        };
        let keys = lines.zip(1..).filter(|(line, _)| !line.is_empty()).map(key).collect::<Result<Vec<_>>>()?;
        ensure!(!keys.is_empty(), "it has no key");
        Ok(Self(keys))
    }

    fn key(&self, id: KeyId) -> Option<&Key> {
        self.0.iter().find(|key| key.id == id)
    }

    /// A leader that lacks a key in use seals nothing: it has the wrong keyring, and the others could not read its work.
    pub fn seal(
        &self,
        ledger: &Ledger,
        request: &[u8],
        variable: &VariableKey,
        contents: &mut Contents,
    ) -> Result<(), Refusal> {
        let Contents::Open(items) = &*contents else {
            return Err(Refusal::Invalid("only the state service seals variables".to_owned()));
        };
        VariableKey::check_path(&variable.path).and_then(|()| items.check()).map_err(Refusal::Invalid)?;
        self.check_covers(ledger)?;
        let no_key = "variables need a key: make a keyring with `drover keyring add`, and give every replica --keyring";
        let key = self.0.first().ok_or_else(|| Refusal::Conflict(no_key.to_owned()))?;
        *contents = Contents::Sealed(key.seal(request, variable, items));
        Ok(())
    }

    pub fn check_covers(&self, ledger: &Ledger) -> Result<(), Refusal> {
        match ledger.sealing_keys().find(|&id| self.key(id).is_none()) {
            Some(id) => Err(Refusal::Conflict(format!("variables are sealed with key {id}, {}", Self::LACKING))),
            None => Ok(()),
        }
    }

    const LACKING: &str = "which the replica that answered lacks: give every replica the same --keyring";

    pub fn open(&self, excerpt: &mut Excerpt) -> Result<(), Status> {
        for entry in &mut excerpt.variables {
            let Some(Contents::Sealed(sealed)) = &entry.contents else { continue };
            let lacking = || format!("{} is sealed with key {}, {}", entry.key, sealed.key, Self::LACKING);
            let key = self.key(sealed.key).ok_or_else(|| Status::failed_precondition(lacking()))?;
            let items = key.open(&entry.key, &sealed.bytes);
            let items = items.ok_or_else(|| Status::data_loss(format!("{} is damaged", entry.key)))?;
            entry.contents = Some(Contents::Open(items));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items() -> Items {
        Items([("password".to_owned(), "swordfish".to_owned())].into())
    }

    #[test]
    fn no_mangled_keyring_causes_a_panic() {
        let sample = format!("# ours\r\n{FORMAT_1}{} # new\n", BASE64_STANDARD.encode([7; 32]));
        drover_fuzz::texts(&[sample], 2000, |text| Keyring::parse(text).is_ok());
    }

    #[test]
    fn only_a_resend_seals_alike() {
        let (key, variable) = (Key::derive(&[1; KEY_BYTES]), VariableKey::new("default", "db"));
        let sealed = key.seal(b"first", &variable, &items());
        assert_eq!(sealed, key.seal(b"first", &variable, &items()));
        assert_ne!(sealed.bytes[NONCE_LEN..], key.seal(b"second", &variable, &items()).bytes[NONCE_LEN..]);
        assert_ne!(sealed.bytes[..NONCE_LEN], key.seal(b"first", &variable, &Items::default()).bytes[..NONCE_LEN]);
    }

    #[test]
    fn sealed_items_open_only_with_their_key_and_under_their_name() {
        let (key, variable) = (Key::derive(&[1; KEY_BYTES]), VariableKey::new("default", "db"));
        let sealed = key.seal(b"request", &variable, &items()).bytes;
        assert_eq!(key.open(&variable, &sealed), Some(items()));
        assert_eq!(key.open(&VariableKey::new("other", "db"), &sealed), None);
        assert_eq!(key.open(&variable, &sealed[..5]), None);
        assert_eq!(Key::derive(&[2; KEY_BYTES]).open(&variable, &sealed), None);
    }

    #[test]
    fn a_keyring_is_read_as_editors_save_it_and_a_bad_line_is_not_repeated() {
        let line = format!("{FORMAT_1}{}", BASE64_STANDARD.encode([1; KEY_BYTES]));
        let keyring = Keyring::parse(&format!("\u{feff}# ours\r\n\r\n\t{line} # old\r\n")).unwrap();
        assert_eq!(Vec::from_iter(keyring.0.iter().map(|key| key.id)), [Key::derive(&[1; KEY_BYTES]).id]);
        let error = |text: &str| Keyring::parse(text).err().unwrap().to_string();
        assert_eq!(error(&format!("{line}\n{}", &line[..30])), "line 2 is not a key");
        assert_eq!(error("# nothing\n"), "it has no key");
    }
}

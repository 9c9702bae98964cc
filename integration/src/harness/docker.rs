//! The machine's Docker engine, with images made on the spot and a registry on loopback. Nothing comes from outside.

use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{needs, until};

/// Runs the `docker` command, which must succeed.
#[track_caller]
pub fn docker(arguments: &[&str]) -> String {
    succeeded(Command::new("docker").args(arguments))
}

/// A container or an image, if there is one.
pub fn inspect(name: &str) -> Option<Value> {
    let found: Value =
        serde_json::from_slice(&Command::new("docker").args(["inspect", name]).output().unwrap().stdout).ok()?;
    found.get(0).cloned()
}

#[track_caller]
fn succeeded(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8_lossy(&stdout).trim().into()
}

/// BusyBox, as an image of the test's own. It is removed with this value.
pub struct Image {
    /// Its registry is on loopback, so not even a mistake can pull it from elsewhere.
    pub name: String,
    dir: TempDir,
}

impl Image {
    /// `None` if this host can't run containers.
    pub fn build() -> Option<Self> {
        let busybox = (needs::root() && needs::docker()).then(|| needs::program("busybox"))??;
        let dir = TempDir::with_prefix("image").unwrap();
        let root = dir.path().join("root");
        fs::create_dir_all(root.join("bin")).unwrap();
        fs::copy(&busybox, root.join("bin/busybox")).unwrap();
        for applet in succeeded(Command::new(busybox).arg("--list")).lines().filter(|&applet| applet != "busybox") {
            symlink("busybox", root.join("bin").join(applet)).unwrap();
        }
        fs::write(dir.path().join("Dockerfile"), "FROM scratch\nCOPY root /\nSTOPSIGNAL SIGUSR2\n").unwrap();
        let name = format!("127.0.0.1:1/{}:1", dir.path().file_name().unwrap().to_string_lossy().to_lowercase());
        docker(&["build", "--no-cache", "--tag", &name, dir.path().to_str().unwrap()]);
        Some(Self { name, dir })
    }

    /// Takes it out of the engine, as the compressed archive that `load` reads.
    pub fn take_archive(&self) -> Vec<u8> {
        let path = self.dir.path().join("saved.tar");
        docker(&["save", "--output", path.to_str().unwrap(), &self.name]);
        docker(&["rmi", &self.name]);
        succeeded(Command::new("gzip").arg("-1").arg(&path));
        fs::read(path.with_extension("tar.gz")).unwrap()
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let _ = Command::new("docker").args(["rmi", "--force", &self.name]).output();
    }
}

/// A registry that wants a password.
pub struct Registry {
    pub address: String,
    process: Child,
    dir: TempDir,
    pushed: Vec<String>,
}

impl Registry {
    pub const USER: &str = "robot";
    /// In base64, at any offset, it has the characters that differ between that code's two alphabets.
    pub const PASSWORD: &str = "sesame~~~???";
    const PASSWORD_BCRYPT: &str = "$2b$04$3bud2tci5cWXkNOkuOtOEOgHXS5mzeMP4k5pyqlgewOHPFssQ7iIC";
    /// `USER:PASSWORD`, as `docker login` keeps it.
    const LOGIN_BASE64: &str = "cm9ib3Q6c2VzYW1lfn5+Pz8/";

    pub fn start() -> Option<Self> {
        let (program, dir) = (needs::program("docker-registry")?, TempDir::new().unwrap());
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().to_string();
        let write = |name: &str, text: String| fs::write(dir.path().join(name), text).unwrap();
        write("users", format!("{}:{}\n", Self::USER, Self::PASSWORD_BCRYPT));
        write("config.json", json!({"auths": {&address: {"auth": Self::LOGIN_BASE64}}}).to_string());
        let settings = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": dir.path().join("store")}},
            "http": {"addr": address},
            "auth": {"htpasswd": {"realm": "test", "path": dir.path().join("users")}},
        });
        write("registry.yml", settings.to_string());
        let mut command = Command::new(program);
        command.arg("serve").arg(dir.path().join("registry.yml")).stdout(Stdio::null()).stderr(Stdio::null());
        let registry = Self { address, process: command.spawn().unwrap(), dir, pushed: Vec::new() };
        until("the registry to listen", || TcpStream::connect(&registry.address).is_ok());
        Some(registry)
    }

    /// The directory whose `config.json` has the login.
    pub fn logins(&self) -> &Path {
        self.dir.path()
    }

    /// Returns the name to pull it by, which the engine is left without.
    pub fn push(&mut self, image: &Image, name_and_tag: &str) -> String {
        let name = format!("{}/{name_and_tag}", self.address);
        self.pushed.push(name.clone());
        docker(&["tag", &image.name, &name]);
        docker(&["--config", self.logins().to_str().unwrap(), "push", &name]);
        docker(&["rmi", &name]);
        name
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        let _ = Command::new("docker").args(["rmi", "--force"]).args(&self.pushed).output();
    }
}

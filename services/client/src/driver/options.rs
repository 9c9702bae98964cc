//! The options of the drivers that run a program of the host's.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use serde_json::Value;

use crate::dir::Dir;
use crate::lifecycle::StartError;

/// A task's `config`. Each option is taken out as it is read, so that what is left is unknown.
pub struct Options {
    pub driver: &'static str,
    pub config: BTreeMap<String, Value>,
}

impl Options {
    pub fn text(&mut self, name: &str) -> Result<Option<String>, StartError> {
        let wrong = || StartError::permanent(format!("{name} must be a string"));
        let text = self.take(name).map(|value| text(value).ok_or_else(wrong)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    pub fn list(&mut self, name: &str) -> Result<Vec<String>, StartError> {
        let list = match self.take(name) {
            None => Some(Vec::new()),
            Some(Value::Array(items)) => items.into_iter().map(text).collect(),
            Some(_) => None,
        };
        list.ok_or_else(|| StartError::permanent(format!("{name} must be a list of strings")))
    }

    pub fn work_dir(&mut self) -> Result<Option<PathBuf>, StartError> {
        match self.text("work_dir")? {
            Some(path) if !path.starts_with('/') => Err(StartError::permanent("work_dir must be an absolute path")),
            path => Ok(path.map(PathBuf::from)),
        }
    }

    /// The task's own files come before its `PATH`. It sees `task_dir` as `seen_as`.
    pub fn command(&mut self, task_dir: &Path, seen_as: &Path) -> Result<String, StartError> {
        let missing = StartError::permanent(format!("{} needs a command", self.driver));
        let command = self.text("command")?.ok_or(missing)?;
        let places = match Path::new(&command) {
            path if path.is_absolute() => Vec::from_iter(path.strip_prefix(seen_as).ok().map(Path::to_owned)),
            path => vec![Path::new("local").join(path), path.to_owned()],
        };
        let Some(own) = places.into_iter().find(|place| task_dir.join(place).is_file()) else { return Ok(command) };
        // If it can't be done, running it says so.
        let _ = make_executable(task_dir, &own);
        Ok(seen_as.join(own).into_os_string().into_string().unwrap_or(command))
    }

    pub fn finish(self) -> Result<(), StartError> {
        match self.config.iter().find(|(_, value)| !value.is_null()) {
            Some((unknown, _)) => Err(StartError::permanent(format!("{} has no option {unknown:?}", self.driver))),
            None => Ok(()),
        }
    }

    fn take(&mut self, name: &str) -> Option<Value> {
        self.config.remove(name).filter(|value| !value.is_null())
    }
}

fn text(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A download or a template is not executable, and jobs name them as commands. Whoever may read it may then run it.
fn make_executable(task_dir: &Path, path: &Path) -> io::Result<()> {
    let steps = path.iter().filter_map(|step| step.to_str()).filter(|&step| step != ".");
    let file = Dir::open(task_dir)?.read_below(steps)?;
    let mode = rustix::fs::fstat(&file)?.st_mode & 0o777;
    if mode & 0o111 == 0 {
        rustix::fs::fchmod(&file, Mode::from_raw_mode(mode | (mode & 0o444) >> 2))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use serde_json::json;

    use super::*;

    fn options(config: Value) -> Options {
        Options { driver: "exec", config: serde_json::from_value(config).unwrap() }
    }

    #[test]
    fn a_command_is_looked_for_among_the_tasks_files_first_and_made_executable() {
        let (dir, outside) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
        let own = dir.path().join("local/own");
        fs::create_dir(dir.path().join("local")).unwrap();
        fs::write(&own, "").unwrap();
        fs::set_permissions(&own, fs::Permissions::from_mode(0o640)).unwrap();
        symlink(outside.path(), dir.path().join("local/link")).unwrap();

        let find = |command| options(json!({"command": command})).command(dir.path(), Path::new("/")).unwrap();
        assert_eq!(["own", "local/own", "/local/own"].map(find), ["/local/own"; 3]);
        assert_eq!(["sleep", "/bin/sleep", "link"].map(find), ["sleep", "/bin/sleep", "/local/link"]);
        let modes = [own.as_path(), outside.path()].map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
        assert_eq!(modes, [0o750, 0o600]);
    }

    #[test]
    fn a_bad_config_is_not_worth_a_retry() {
        let errors = [
            options(json!({})).command(Path::new("/"), Path::new("/")).unwrap_err(),
            options(json!({"args": "b"})).list("args").unwrap_err(),
            options(json!({"work_dir": "b"})).work_dir().unwrap_err(),
            options(json!({"image": "b"})).finish().unwrap_err(),
        ];
        assert!(errors.iter().all(|error| error.permanent));
        assert_eq!(options(json!({"args": [5]})).list("args").unwrap(), ["5"]);
    }
}

//! What a test needs of its host. A test that can't run says so loudly, and in CI that is a failure.

use std::env;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

/// Set by `.ci/run`.
const EVERYTHING: &str = "DROVER_TEST_EVERYTHING";

pub fn root() -> bool {
    met(rustix::process::geteuid().is_root(), "root")
}

pub fn docker() -> bool {
    met(Command::new("docker").arg("version").output().is_ok_and(|output| output.status.success()), "a Docker engine")
}

/// Where the program is on `PATH`.
pub fn program(name: &str) -> Option<PathBuf> {
    let found = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|dir| dir.join(name))
        .find(|path| path.is_file());
    met(found.is_some(), &format!("the program {name}"));
    found
}

/// For any other need. `what` completes "it needs".
pub fn met(present: bool, what: &str) -> bool {
    if !present {
        let thread = std::thread::current();
        let test = thread.name().unwrap_or("a test");
        assert!(env::var_os(EVERYTHING).is_none(), "{test} needs {what}, and {EVERYTHING} lets no test be skipped");
        // Unlike `eprintln!`, this is not captured with the output of a test that passes.
        let _ = writeln!(std::io::stderr(), "\n*** SKIPPED {test}: it needs {what} ***");
    }
    present
}

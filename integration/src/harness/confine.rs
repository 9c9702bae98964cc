//! Runs a test where it can reach nothing but itself, and where no process can take much memory.

use std::env;
use std::process::Command;

use super::needs;

const INSIDE: &str = "DROVER_TEST_CONFINED";
/// Of each process. One that asks for more aborts.
const MEMORY_KIB: u64 = 2 << 20;

/// Runs the calling test again in a network namespace that has only loopback. `body` must be a closure of that test.
#[track_caller]
pub fn confined(body: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        return body();
    }
    if !needs::root() || needs::program("unshare").is_none() || needs::program("ip").is_none() {
        return;
    }
    let path = std::any::type_name_of_val(&body);
    let test = path.split_once("::").unwrap().1.strip_suffix("::{{closure}}").unwrap();
    let script = format!(r#"ip link set lo up && ulimit -d {MEMORY_KIB} && exec "$@""#);
    let mut command = Command::new("unshare");
    command.args(["--net", "sh", "-c", &script, "sh"]).arg(env::current_exe().unwrap());
    let output = command.args(["--exact", test, "--include-ignored", "--nocapture"]).env(INSIDE, "1").output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    print!("{said}");
    // The services' logs are long, so the causes are said again after them.
    let panics = said.split("panicked at ").skip(1).flat_map(|panic| panic.lines().take(3));
    assert!(output.status.success() && said.contains(" 1 passed"), "{}", Vec::from_iter(panics).join("\n"));
}

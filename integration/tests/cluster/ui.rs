//! The web UI in Chromium. The tests themselves are in integration/ui, since their driver is Python's.

use std::path::Path;

use drover_integration::harness::needs;

use crate::drover;

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../integration/ui");

#[test]
fn the_pages_work_in_chromium() {
    let python = Path::new(TESTS).join(".venv/bin/python");
    if needs::program("chromium").is_none() || !needs::met(python.exists(), "Playwright, which .ci/install installs") {
        return;
    }
    let binary = drover().command(&[]).get_program().to_owned();
    let mut pytest = std::process::Command::new(python);
    let output = pytest.args(["-m", "pytest"]).current_dir(TESTS).env("DROVER_TEST_BINARY", binary).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stdout}{stderr}");
}

//! The direction of dependencies that docs/architecture.md describes.

use std::fs;
use std::path::Path;

const SERVICES: [&str; 6] = ["state", "broker", "scheduler", "client", "gateway", "history"];

fn dependencies(package: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let manifest = fs::read_to_string(root.join(package).join("Cargo.toml")).unwrap();
    let section = manifest.lines().skip_while(|&line| line != "[dependencies]").skip(1);
    let entries = section.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once(['.', ' ']));
    let names: Vec<_> = entries.map(|(name, _)| name.to_owned()).collect();
    assert!(!names.is_empty(), "{package} has no dependencies");
    names
}

#[test]
fn no_service_depends_on_another() {
    for service in SERVICES {
        for dependency in dependencies(&format!("services/{service}")) {
            let is_service = dependency.strip_prefix("drover-").is_some_and(|name| SERVICES.contains(&name));
            assert!(!is_service, "{service} depends on {dependency}");
        }
    }
}

#[test]
fn the_pure_crates_have_no_runtime_and_no_wire() {
    let impure = ["tokio", "tonic", "prost", "openraft", "rustix", "drover-proto", "drover-serve", "drover-link"];
    for core in ["model", "ledger", "planner", "jobspec", "dockerspec", "template"] {
        for dependency in dependencies(&format!("crates/{core}")) {
            assert!(!impure.contains(&dependency.as_str()), "{core} depends on {dependency}");
        }
    }
}

#[test]
fn the_gateway_and_the_commands_hold_no_ledger() {
    for package in ["services/gateway", "cli"] {
        assert!(!dependencies(package).contains(&"drover-ledger".to_owned()), "{package}");
    }
}

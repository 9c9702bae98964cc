//! Lists the files of the web UI, for the binary to hold.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

const ROOT: &str = "ui/static";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={ROOT}");
    let mut entries = String::new();
    list(Path::new(ROOT), &mut entries)?;
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("assets.rs"), format!("&[{entries}]"))?)
}

fn list(directory: &Path, entries: &mut String) -> Result<(), Box<dyn Error>> {
    let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        let kind = match path.extension().and_then(|extension| extension.to_str()) {
            _ if path.is_dir() => {
                list(&path, entries)?;
                continue;
            }
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("svg") => "image/svg+xml",
            // Such as an editor's backup.
            _ => continue,
        };
        let name = path.strip_prefix(ROOT)?;
        let text = format!("include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {path:?}))");
        *entries += &format!("Asset {{ name: {name:?}, kind: {kind:?}, text: {text} }},\n");
    }
    Ok(())
}

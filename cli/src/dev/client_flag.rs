//! Flags that `drover dev` passes on to its nodes.

use std::ffi::OsString;
use std::str::FromStr;

/// By these, `drover dev` finds its nodes, and they find it.
const FIXED: [&str; 5] = ["data-dir", "listen", "name", "region", "state"];

/// `[NODE:]NAME[=VALUE]`. The client itself judges the name and the value.
#[derive(Clone, Debug)]
pub struct ClientFlag {
    /// Without one, it is for every node.
    pub node: Option<String>,
    name: String,
    value: Option<String>,
}

impl FromStr for ClientFlag {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (head, value) = text.split_once('=').map_or((text, None), |(head, value)| (head, Some(value.into())));
        let (node, name) = head.split_once(':').map_or((None, head), |(node, name)| (Some(node.into()), name));
        match name.trim_start_matches('-') {
            "" => Err("expected [NODE:]NAME[=VALUE]".into()),
            name if FIXED.contains(&name) => Err(format!("`drover dev` sets --{name} itself")),
            name => Ok(Self { node, name: name.into(), value }),
        }
    }
}

/// Adds the flags that are for `node` to its `arguments`, in place of any of the same names.
pub fn apply(flags: &[ClientFlag], node: &str, arguments: &mut Vec<OsString>) {
    let flags = flags.iter().filter(|flag| flag.node.as_ref().is_none_or(|only| only == node));
    arguments.retain(|argument| {
        let argument = argument.to_string_lossy();
        let name = argument.strip_prefix("--").and_then(|rest| rest.split('=').next());
        flags.clone().all(|flag| Some(flag.name.as_str()) != name)
    });
    arguments.extend(flags.map(|ClientFlag { name, value, .. }| match value {
        Some(value) => OsString::from(format!("--{name}={value}")),
        None => OsString::from(format!("--{name}")),
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_reaches_its_nodes_and_replaces_a_default() {
        let flags = ["meta=a=b:c", "node-2:datacenter=dc2", "node-1:cpu=5", "--raw-exec"].map(|it| it.parse().unwrap());
        let mut arguments = Vec::from(["client", "--datacenter=dc1", "--raw-exec"].map(OsString::from));
        apply(&flags, "node-2", &mut arguments);
        assert_eq!(arguments, ["client", "--meta=a=b:c", "--datacenter=dc2", "--raw-exec"]);
        assert!(["", "node-1:", "name=other"].iter().all(|bad| bad.parse::<ClientFlag>().is_err()));
    }
}

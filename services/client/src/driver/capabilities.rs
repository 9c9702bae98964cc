//! Which Linux capabilities an exec task keeps.

use rustix::thread::CapabilitySet;

use crate::lifecycle::StartError;

/// As `net_raw`, `NET_RAW` or `CAP_NET_RAW`.
pub fn named(name: &str) -> Result<CapabilitySet, String> {
    let upper = name.to_uppercase();
    CapabilitySet::from_name(upper.strip_prefix("CAP_").unwrap_or(&upper))
        .ok_or_else(|| format!("{name:?} is not a capability"))
}

/// Root starts with all that the node allows, and any other user with no more than may listen on a low port.
pub fn kept(
    allowed: CapabilitySet,
    is_root: bool,
    add: &[String],
    drop: &[String],
) -> Result<CapabilitySet, StartError> {
    let set = |names: &[String]| {
        let one = |name: &String| if name.eq_ignore_ascii_case("all") { Ok(allowed) } else { named(name) };
        names.iter().map(one).collect::<Result<CapabilitySet, _>>().map_err(StartError::permanent)
    };
    let (add, drop) = (set(add)?, set(drop)?);
    if let Some((name, _)) = (add - allowed).iter_names().next() {
        let name = name.to_lowercase();
        return Err(StartError::permanent(format!("this node's --exec-allow-caps does not include {name}")));
    }
    let usual = if is_root { allowed } else { allowed & CapabilitySet::NET_BIND_SERVICE };
    Ok((usual - drop) | add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_gets_no_more_than_the_node_allows() {
        let (bind, raw) = (CapabilitySet::NET_BIND_SERVICE, CapabilitySet::NET_RAW);
        let words = |text: &str| Vec::from_iter(text.split_whitespace().map(String::from));
        let kept = |is_root, add, drop| kept(bind | raw, is_root, &words(add), &words(drop)).map_err(|it| it.message);
        assert_eq!([kept(false, "", ""), kept(true, "", "")], [Ok(bind), Ok(bind | raw)]);
        assert_eq!([kept(false, "CAP_NET_RAW", "all"), kept(false, "ALL", "")], [Ok(raw), Ok(bind | raw)]);
        assert_eq!(kept(true, "", "net_raw sys_admin"), Ok(bind));
        assert_eq!(kept(true, "sys_admin", ""), Err("this node's --exec-allow-caps does not include sys_admin".into()));
        assert_eq!(kept(true, "", "net_rare"), Err("\"net_rare\" is not a capability".into()));
    }
}

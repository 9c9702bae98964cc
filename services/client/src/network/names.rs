//! What a task is shown as `/etc/hosts` and `/etc/resolv.conf`.

use std::fs;
use std::net::IpAddr;

use anyhow::{Result, ensure};
use drover_model::job::Dns;

/// The second is where systemd-resolved lists the servers behind its own, which is on loopback.
const RESOLVER_FILES: [&str; 2] = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"];

pub fn check(hostname: Option<&str>, dns: Option<&Dns>) -> Result<()> {
    if let Some(name) = hostname {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        ensure!(is_plain && (1..=64).contains(&name.len()), "{name:?} can't be a hostname");
    }
    let Some(Dns { servers, searches, options }) = dns else { return Ok(()) };
    for server in servers {
        ensure!(server.parse::<IpAddr>().is_ok(), "the DNS server {server:?} is not an IP address");
    }
    for word in searches.iter().chain(options) {
        ensure!(word.bytes().all(|byte| byte.is_ascii_graphic()), "{word:?} in dns is not one word");
    }
    Ok(())
}

pub fn hosts(hostname: Option<&str>, address: Option<IpAddr>) -> String {
    let own = hostname.map(|name| format!("{} {name}\n", address.unwrap_or([127, 0, 1, 1].into())));
    format!("127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n{}", own.unwrap_or_default())
}

/// The node's own settings, without the servers that only its own loopback reaches.
pub fn inherited() -> Dns {
    let [main, upstream] = RESOLVER_FILES.map(|path| parse(&fs::read_to_string(path).unwrap_or_default()));
    if main.servers.is_empty() { Dns { servers: upstream.servers, ..main } } else { main }
}

fn parse(text: &str) -> Dns {
    let mut dns = Dns::default();
    for line in text.lines() {
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with(['#', ';']));
        match words.next() {
            Some("nameserver") => {
                let is_reachable = |word: &&str| word.parse().is_ok_and(|ip: IpAddr| !ip.is_loopback());
                dns.servers.extend(words.next().filter(is_reachable).map(String::from));
            }
            Some("search" | "domain") => dns.searches = words.map(String::from).collect(),
            Some("options") => dns.options.extend(words.map(String::from)),
            _ => {}
        }
    }
    dns
}

/// Each list that the job leaves empty is the node's.
pub fn resolv_conf(given: &Dns, inherited: &Dns) -> String {
    let pick = |list: fn(&Dns) -> &Vec<String>| if list(given).is_empty() { list(inherited) } else { list(given) };
    let mut text = String::from_iter(pick(|dns| &dns.servers).iter().map(|server| format!("nameserver {server}\n")));
    for (keyword, words) in [("search", pick(|dns| &dns.searches)), ("options", pick(|dns| &dns.options))] {
        if !words.is_empty() {
            text += &format!("{keyword} {}\n", words.join(" "));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_job_leaves_out_is_the_nodes_without_its_loopback() {
        let node =
            parse("# a note\r\nnameserver 127.0.0.53\r\nnameserver\t10.0.0.2 # ours\r\nsearch a b\r\noptions edns0");
        assert_eq!(resolv_conf(&Dns::default(), &node), "nameserver 10.0.0.2\nsearch a b\noptions edns0\n");
        let given = Dns { servers: vec!["127.0.0.1".into()], options: vec!["ndots:2".into()], ..Dns::default() };
        assert_eq!(resolv_conf(&given, &node), "nameserver 127.0.0.1\nsearch a b\noptions ndots:2\n");
    }

    #[test]
    fn no_mangled_resolv_conf_causes_a_panic() {
        let sample = "# a note\nnameserver fd00::1 ; ours\nsearch a b\noptions ndots:2";
        drover_fuzz::texts(&[sample], 3000, |text| check(None, Some(&parse(text))).is_ok());
    }

    #[test]
    fn a_jobs_text_can_not_add_lines() {
        assert!(check(Some("web-1.example"), Some(&parse("nameserver fd00::1\nsearch a"))).is_ok());
        assert!(check(Some("a\n10.0.0.1 b"), None).is_err() && check(Some(""), None).is_err());
        assert!(check(None, Some(&Dns { servers: vec!["${attr.unknown}".into()], ..Dns::default() })).is_err());
        assert!(check(None, Some(&Dns { searches: vec!["a\nnameserver b".into()], ..Dns::default() })).is_err());
    }
}

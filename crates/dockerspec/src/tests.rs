use serde_json::{Value, json};

use super::*;

fn read(mut config: Value) -> Result<Options, Fault> {
    config.as_object_mut().unwrap().entry("image").or_insert("app:1".into());
    Options::read(&serde_json::from_value(config).unwrap())
}

#[test]
fn every_way_to_write_an_option_reads_alike() {
    let plain = read(json!({
        "port_map": {"http": 80, "dns": 53}, "privileged": true, "shm_size": 1024, "ulimit": {"nofile": "5:5"},
        "mount": {"type": "tmpfs", "target": "/t", "tmpfs_options": {"size": 9}}, "cap_add": ["NET_ADMIN"],
    }));
    let old = read(json!({
        "port_map": [{"http": "80"}, {"dns": 53.0}], "privileged": "true", "shm_size": "1024", "ulimit": [{"nofile": 5}],
        "mounts": [{"type": "tmpfs", "target": "/t", "source": "", "tmpfs_options": [{"size": "9", "mode": null}]}],
        "cap_add": ["cap_net_admin"], "command": "", "load": null, "mac_address": "", "advertise_ipv6_address": false,
    }));
    assert_eq!(plain, old);
    let options = plain.unwrap();
    assert_eq!((options.port_map["dns"], options.shm_size, options.ulimit["nofile"].hard), (53, 1024, 5));
    assert_eq!(options.mounts[0].source, MountSource::Tmpfs { bytes: Some(9), mode: None });
}

#[test]
fn a_fault_names_its_option() {
    for (config, expected) in [
        (json!({"privileged": "yes"}), r#"privileged must be true or false, not "yes""#),
        (json!({"port_map": [{"a": 70000}]}), "port_map.a must be a whole number from 1 to 65535, not 70000"),
        (json!({"mount": [{"type": "bind", "target": "/a"}]}), "mount of type bind needs a source"),
        (json!({"mount": {"target": "a"}}), r#"mount.target must be an absolute path, not "a""#),
        (
            json!({"mount": {"target": "/a", "tmpfs_options": {"size": 1}}}),
            "mount of type volume can't have tmpfs_options",
        ),
        (json!({"logging": [{"typ": "a"}]}), "logging.typ is not an option: there are type and config"),
        (
            json!({"volumes": ["a:/b:rx"]}),
            r#"volumes must be made of "SOURCE:/TARGET" or "SOURCE:/TARGET:ro", not "a:/b:rx""#,
        ),
        (json!({"labels": {"drover.node": "x"}}), r#"labels can't start with "drover.": those are the node's"#),
        (json!({"auth": "me:hunter2"}), "auth must be a block"),
        (json!({"mac_address": "02:00:00:00:00:01"}), "mac_address is not supported"),
    ] {
        let fault = read(config).unwrap_err();
        assert_eq!((fault.to_string().as_str(), fault.provisional), (expected, false));
    }
    assert!(read(json!({"dns_servers": ["${attr.unique.network.ip-address}"]})).unwrap_err().provisional);
}

#[test]
fn an_image_has_a_registry_and_a_version() {
    for (text, registry, known_as) in [
        ("redis", "docker.io", "redis:latest"),
        ("library/redis:7.2_a", "docker.io", "library/redis:7.2_a"),
        ("localhost/a", "localhost", "localhost/a:latest"),
        ("https://127.0.0.1:5000/a/b", "127.0.0.1:5000", "127.0.0.1:5000/a/b:latest"),
        ("example.com/a:latest@sha256:0f", "example.com", "example.com/a@sha256:0f"),
    ] {
        let image = Image::parse(text).unwrap();
        assert_eq!((image.registry(), image.to_string().as_str()), (registry, known_as));
        assert_eq!(image.is_latest(), known_as.ends_with(":latest"));
    }
    for text in ["", "Redis", "a:", "a b", "../containers/x", "a/../b", "a?x=1", "a#b", "a:%2f", "a//b", "a@b/c"] {
        assert_eq!(Image::parse(text), None, "{text}");
    }
}

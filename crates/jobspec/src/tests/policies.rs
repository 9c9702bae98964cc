//! ACL policies.

use drover_model::access::Capability::*;
use drover_model::access::Subject;

use crate::read_policy;

const POLICY: &str = r#"
# A team's own namespaces.
namespace "web-*" {
	policy       = "read"
	capabilities = ["read-fs", "submit-job"]
	variables {
		path "app/*" { capabilities = ["read", "write"] }
		path "app/root" { capabilities = ["deny"] }
	}
}
namespace "web-audit" { policy = "deny" }
host_volume "certs" { policy = "read" }
node { policy = "write" }
"#;

#[test]
fn a_policy_means_the_same_however_it_is_written() {
    let rules = read_policy("p", POLICY.as_bytes()).unwrap();
    let in_namespace = |name, capability| rules.allows(Subject::Namespace, name, capability);
    assert!([ListJobs, ReadJob, ReadLogs, SubmitJob].iter().all(|&capability| in_namespace("web-a", capability)));
    assert!(!in_namespace("web-a", AllocExec) && !in_namespace("web-audit", ReadJob) && !in_namespace("db", ReadJob));
    assert!(rules.allows_variable("web-a", "app/db", Write) && !rules.allows_variable("web-a", "app/root", Read));
    assert!(rules.allows(Subject::HostVolume, "certs", MountReadOnly) && rules.allows(Subject::Node, "", Read));
    assert!(!rules.allows(Subject::HostVolume, "certs", MountReadWrite) && !rules.allows(Subject::Agent, "", Read));

    let json = r#"{
        "namespace": [
            {"web-*": {"policy": "read", "capabilities": ["read-fs", "submit-job"], "variables": {"path": {
                "app/*": {"capabilities": ["read", "write"]}, "app/root": [{"capabilities": ["deny"]}]}}}},
            {"web-audit": {"policy": "deny", "capabilities": []}}
        ],
        "host_volume": {"certs": {"policy": "read"}}, "node": {"policy": "write"}, "agent": null
    }"#;
    for text in [json, &format!("\u{feff}{}", POLICY.replace('\n', "\r\n"))] {
        assert_eq!(read_policy("p", text.as_bytes()).unwrap(), rules);
    }
}

#[test]
fn a_mistake_in_a_policy_is_told_with_its_line() {
    for (text, expected) in [
        ("\nnamspace \"a\" {}", r#"p:2:1: unknown block "namspace"; did you mean "namespace"?"#),
        ("node {\n policy = \"all\" }", r#"p:2:2: unknown policy "all"; it is one of deny, read, write"#),
        ("node { capabilities = [\"read\"] }", r#"p:1:8: unknown setting "capabilities"; it is one of policy"#),
        ("namespace \"a\" { capabilities = [\"read-log\"] }", r#"p:1:17: unknown capability "read-log"; did you"#),
        ("namespace \"a\" { capabilities = \"deny\" }", "p:1:17: capabilities must be a list of strings"),
        ("namespace { policy = \"read\" }", "p:1:1: namespace needs a name"),
        ("namespace \"a b\" {}", r#"p:1:1: no namespace is called "a b""#),
        ("namespace \"a\" { variables { path \"/a\" {} } }", r#"p:1:29: no path is called "/a""#),
        ("namespace \"a\" {", "p:1:1: this block is never closed"),
        ("{\"node\": {\n\"policy\": 1}}", "p:2:1: policy must be a string"),
        ("[]", "p:1:1: a policy in JSON is an object"),
        (&format!("node {}{{}}", "a ".repeat(50_000)), "p:1:1: this block has too many labels"),
    ] {
        let said = read_policy("p", text.as_bytes()).unwrap_err().to_string();
        assert!(said.starts_with(expected), "{said}");
    }
}

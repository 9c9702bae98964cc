//! Files as people save them, and the older dialect.

use serde_json::{Value, json};

use super::{EVERYTHING, EVERYTHING_JSON, LATER, document, job, job_with, told, try_read};
use crate::{Options, read};

const OLD_STYLE: &str = r#"job "old"
{
	datacenters = "dc1"
	meta { "a.b" = 1, on = true }
	meta = { more = 0x10 }
	task run
	{
		driver = "exec"
		"driver" = "docker"
		config {
			image = "${lookup("a")}:$${tag}\x41"
			port_map { a = 1 }
			port_map { b = 2 }
			mounts = [{ options { size = -1.50 } },]
		}
		template {
			destination = "local/é"
			data = <<-EOT
			echo ${NAME:-x}
			  done
			EOT
		}
		resources = { cpu = "20" }
	}
}
"#;

#[test]
fn hcl1_needs_no_flag() {
    let job = &document(OLD_STYLE).to_json()["Job"];
    assert_eq!(job["Datacenters"], json!(["dc1"]));
    assert_eq!(job["Meta"], json!({"a.b": "1", "on": "1", "more": "16"}));
    let task = &job["TaskGroups"][0]["Tasks"][0];
    assert_eq!((&task["Driver"], &task["Resources"]), (&json!("docker"), &json!({"CPU": 20})));
    let config = json!({
        "image": "${lookup(\"a\")}:$${tag}A", "port_map": [{"a": 1}, {"b": 2}], "mounts": [{"options": [{"size": -1.5}]}],
    });
    assert_eq!(task["Config"], config);
    assert_eq!(task["Templates"][0]["EmbeddedTmpl"], "echo ${NAME:-x}\n  done\n");
    let warnings = "job.hcl:9:3: \"driver\" is set again, and only this counts\n\
        job.hcl:11:13: the file is not valid HCL2 and is read as HCL1, where this is plain text";
    assert_eq!(document(OLD_STYLE).warnings().to_string(), warnings);
    assert_eq!(told(&document(&LATER.replace(" {\n", "\n{\n")).warnings()), "");
}

#[test]
fn a_file_is_hcl1_only_if_it_has_to_be() {
    let value = |lines: &str, hcl1| {
        let text = job_with(&format!("meta {{; a = \"$${{x}}\"; {lines}"), "", "");
        let document = read("job.hcl", text.as_bytes(), &Options { hcl1, ..Options::default() }).unwrap();
        (document.to_json()["Job"]["Meta"]["a"].to_string(), document.warnings().len())
    };
    let (modern, literal) = (r#""${x}""#.to_owned(), r#""$${x}""#.to_owned());
    assert_eq!(value("}", false), (modern, 0));
    assert_eq!(value("}", true), (literal.clone(), 0));
    assert_eq!(value("}; meta { b = 1 }", false), (literal.clone(), 1));
    assert_eq!(value("b = 1 }", false), (literal.clone(), 1));
    assert_eq!(value(r#"}; task "a" {; artifact { options = { b = 1 } }; }"#, false), (literal.clone(), 1));
    assert_eq!(value(r#"b = "${B:-c}"; }"#, false), (literal.clone(), 1));
    assert_eq!(value(r#"b = "${B[i]}"; }"#, false), (literal.clone(), 1));
    assert_eq!(value(r#"b = "${B/c}"; }"#, false), (literal, 1));
}

#[test]
fn hcl1_overlooks_the_labels_that_nomad_does() {
    let group = r#"network "n" {; port "p" {}; }; service "s" {; name = "a"; check "c" { type = "tcp" }; }"#;
    let labelled = document(&job_with("", group, ""));
    let plain = group.replace(r#" "n""#, "").replace(r#" "s""#, "").replace(r#" "c""#, "");
    assert_eq!(labelled.to_json(), document(&job_with("", &plain, "")).to_json());
    assert_eq!(labelled.warnings().len(), 3);
    assert_eq!(told(&try_read(&job_with("", "", r#"template "t" {}"#)).unwrap_err()), "template takes no label");
}

#[test]
fn in_hcl1_distinct_hosts_that_is_false_is_no_constraint() {
    let constraints =
        |flag| job(&job_with(&format!("constraint {{ \"distinct_hosts\" = {flag} }}"), "", "")).constraints;
    assert_eq!((constraints(false).len(), constraints(true).len()), (0, 1));
}

#[test]
fn the_last_local_of_a_name_counts() {
    let text = format!("locals {{ a = 1 }}\nlocals {{ a = 2 }}\n{}", job_with("priority = local.a", "", ""));
    assert_eq!(job(&text).priority, 2);
    assert_eq!(told(&document(&text).warnings()), "\"a\" is set again, and only this counts");
}

#[test]
fn a_volume_is_of_the_host_unless_it_says() {
    let volumes = |kind| {
        job(&job_with("", &format!("volume \"v\" {{; source = \"s\"; {kind}; }}"), "")).groups[0].volumes.clone()
    };
    assert_eq!(volumes(""), volumes("type = \"host\""));
}

#[test]
fn how_a_file_was_saved_makes_no_difference() {
    let heredoc = job_with("meta {; a = <<-EOT;  naïve;    ☃;  EOT; }", "", "");
    assert_eq!(job(&heredoc).meta["a"], "naïve\n  ☃\n");
    for text in [EVERYTHING, EVERYTHING_JSON, OLD_STYLE, &heredoc] {
        let crlf = text.replace('\n', "\r\n");
        for saved in [
            format!("\u{feff}{crlf}"),
            crlf,
            text.trim_end().into(),
            text.replace('\n', "\r"),
            text.replace("EOT\n", "EOT \n"),
            text.replace(" = ", "\t=\t"),
        ] {
            let as_saved = |text: &str| document(text).to_json().to_string().replace("\\t=\\t", " = ");
            assert_eq!(as_saved(&saved), as_saved(text));
        }
    }
}

#[test]
fn json_may_lack_its_wrapper_and_have_any_letter_case() {
    let text = r#"{"id": "j", "TASKGROUPS": [{"name": "g", "count": 1.0, "meta": null, "Tasks": [
        {"name": "t", "driver": "raw_exec", "config": {"command": "/bin/true"}, "killtimeout": 5e9}]}]}"#;
    assert_eq!(job(text), job(&job_with("", "", "")));
    assert_eq!(document(text).to_json()["Job"]["TaskGroups"][0]["Count"], Value::from(1));
}

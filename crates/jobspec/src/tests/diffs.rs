use expect_test::expect;
use serde_json::json;

use super::{EVERYTHING, job, job_with};
use crate::{Change, diff};

#[test]
fn a_diff_is_in_the_words_of_the_file() {
    let rule = |value| format!(r#"constraint {{; attribute = "${{meta.a}}"; value = "{value}"; }};"#);
    let old =
        job(&job_with(&(rule("x") + &rule("y")), r#"network {; port "a" {}; }"#, r#"env {; A = "1"; B = "2"; }"#));
    let new = job(&job_with(
        &(rule("y") + &rule("z")),
        r#"count = 3; restart { delay = "2s" }; network {; port "b" {}; }"#,
        r#"env {; B = "3"; C = ""; }"#,
    ));
    expect![[r#"
        ~ job "j"
        ~   constraint
        ~     value = "x" -> "z"
        ~   group "g"
        ~     count = 1 -> 3
        ~     network
        +       port "b"
        +         host_network = "default"
        -       port "a"
        -         host_network = "default"
        ~     restart
        ~       delay = 15s -> 2s
        ~     task "t"
        -       env.A = "1"
        ~       env.B = "2" -> "3"
        +       env.C = ""
        ~       restart
        ~         delay = 15s -> 2s
    "#]]
    .assert_eq(&diff(Some(&old), &new).to_string());
}

#[test]
fn a_diff_has_the_shape_of_nomads() {
    let old = job(&job_with("", "", ""));
    let new = job(&job_with("", "count = 2", r#"env { A = "1" }"#));
    let field =
        |kind, name, old, new| json!([{"Type": kind, "Name": name, "Old": old, "New": new, "Annotations": null}]);
    let task = json!({
        "Type": "Edited", "Name": "t", "Fields": field("Added", "Env[A]", "", "1"), "Objects": null,
        "Annotations": ["forces create/destroy update"],
    });
    let group = json!({
        "Type": "Edited", "Name": "g", "Fields": field("Edited", "Count", "1", "2"), "Objects": null, "Tasks": [task],
        "Updates": null,
    });
    let expected = json!({"Type": "Edited", "ID": "j", "Fields": null, "Objects": null, "TaskGroups": [group]});
    assert_eq!(diff(Some(&old), &new).to_nomad_json(), expected);
}

#[test]
fn only_equal_jobs_have_no_diff() {
    let everything = job(EVERYTHING);
    assert_eq!(diff(Some(&everything), &everything).change, Change::None);
    assert_eq!(diff(None, &everything).change, Change::Added);

    let mut reordered = everything.clone();
    reordered.groups.reverse();
    expect![[r#"
        ~ job "all"
        ~   order of group blocks = as before -> changed
    "#]]
    .assert_eq(&diff(Some(&everything), &reordered).to_string());
}

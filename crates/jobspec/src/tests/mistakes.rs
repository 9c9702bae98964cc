//! What users are told.

use expect_test::expect;

use super::{admit, document, job_with, told, try_read};

#[test]
fn every_problem_is_shown_at_once_with_its_line() {
    let text = r#"variable "port" { default = 80 }
job "web" {
  datacenter = ["dc1"]
  group "web" {
    count = "many"
    driver = "raw_exec"
    network {
      port "http" { static = var.prot }
    }
    service { port = "htpp" }
    task "naïve" {
      driver = "raw_exec"
      config { comand = "/bin/true" }
      resource { cpu = 100 }
      restart { mode = "fial" }
    }
  }
}"#;
    expect![[r#"
        error: job has no setting "datacenter"
         --> job.hcl:3:3
          |
        3 |   datacenter = ["dc1"]
          |   ^^^^^^^^^^
          |
          = help: did you mean "datacenters"?

        error: count must be a whole number, not "many"
         --> job.hcl:5:5
          |
        5 |     count = "many"
          |     ^^^^^^^^^^^^^^

        error: group has no setting "driver"
         --> job.hcl:6:5
          |
        6 |     driver = "raw_exec"
          |     ^^^^^^
          |
          = help: it belongs in task

        error: there is no variable "prot"
         --> job.hcl:8:30
          |
        8 |       port "http" { static = var.prot }
          |                              ^^^^^^^^
          |
          = help: did you mean "port"?

        error: group "web", service: the group has no port "htpp"
          --> job.hcl:10:15
           |
        10 |     service { port = "htpp" }
           |               ^^^^^^^^^^^^^
           |
           = help: did you mean "http"?

        error: group "web", task "naïve": driver "raw_exec" has no option "comand"
          --> job.hcl:13:16
           |
        13 |       config { comand = "/bin/true" }
           |                ^^^^^^
           |
           = help: did you mean "command"?

        error: task has no block "resource"
          --> job.hcl:14:7
           |
        14 |       resource { cpu = 100 }
           |       ^^^^^^^^
           |
           = help: did you mean "resources"?

        error: group "web", task "naïve", restart: mode can't be "fial"
          --> job.hcl:15:17
           |
        15 |       restart { mode = "fial" }
           |                 ^^^^^^^^^^^^^
           |
           = help: did you mean "fail"?"#]]
    .assert_eq(&try_read(text).unwrap_err().render(false));
}

#[test]
fn json_has_lines_too() {
    let text = r#"{"job": {"id": "j", "Priorty": 1, "kill": null,
  "taskGroups": [{"name": "g", "count": [],
    "tasks": [{"name": "t", "kill_timeout": 5, "driver": "raw_exec",
      "config": {"command": "x\"", "arg": []}}]}]}}"#;
    expect![[r#"
        job.hcl:2:32: group "g": Count must be a whole number, not a list
        job.hcl:4:36: group "g", task "t": driver "raw_exec" has no option "arg"; did you mean "args"?"#]]
    .assert_eq(&try_read(text).unwrap_err().to_string());
    expect![[r#"
        job.hcl:1:21: unknown field "Priorty" is ignored; did you mean "Priority"?
        job.hcl:3:29: group "g", task "t": unknown field "kill_timeout" is ignored; did you mean "KillTimeout"?"#]]
    .assert_eq(&document(&text.replace("\"count\": []", "\"count\": 2")).warnings().to_string());
}

#[test]
fn syntax_errors_point_at_their_cause() {
    let texts = [
        "",
        "job \"j\" {\n  group \"g\" {\n}\n",
        "job \"j\" {\n}\n}",
        "job \"j\" {\n  type \"batch\"\n  priority = 1\n}",
        "job \"j\" {\n  type = \"batch\n}",
        "job \"j\" {\n  type = 'batch'\n}",
        "job \"j\" {\n  type = \"a\\.b\"\n}",
        "job \"j\" {\n  datacenters = [\"a\" \"b\"]\n}",
        "job \"j\" {\n  type = <<EOT\nbatch\n}",
        "job \"j\"\n{\n  type = \"batch\"\n  priority = \n}",
        "locals {}\njob \"j\" {\n  type = \"${A:-b}\"\n}",
        "locals {}\njob \"j\" {\n  type = \"%{ if true }a\"\n}",
        "locals {}\njob \"j\" {\n  type = \"a\"\n  type = \"b\"\n}",
        "locals {}\njob \"j\" {\n  update = { canary = 1 }\n}",
        "job \"a\" {}\njob \"b\" {}",
        "jbo \"a\" {}",
        "{\"Job\": {\n\"ID\": \"j\",\n}}",
        "[]",
    ];
    let first = |text| try_read(text).unwrap_err().last().unwrap().to_string();
    expect![[r#"
        job.hcl:1:1: this file has no job block
        job.hcl:1:1: this block is never closed; a `}` is missing
        job.hcl:3:1: this `}` closes nothing
        job.hcl:2:3: this is neither a setting nor a block; a setting needs `=`, and a block needs `{` on the same line
        job.hcl:2:10: this string is never closed; text of several lines is written as a heredoc: <<EOT
        job.hcl:2:10: expected a value, found `'`; strings are written in plain double quotes
        job.hcl:2:12: this is not an escape sequence; a backslash of its own is written \\
        job.hcl:2:22: expected `,` or `]`, found `"`
        job.hcl:2:10: this heredoc is never closed
        job.hcl:5:1: expected a value, found `}`
        job.hcl:3:14: expected `}`, found `:`; if ${ is meant as plain text, write $${
        job.hcl:3:17: this directive has no %{ endif }
        job.hcl:4:3: "type" is set twice
        job.hcl:3:3: update is a block; remove the `=`
        job.hcl:2:1: a file can have only one job
        job.hcl:1:1: "jbo" does not belong outside the job; did you mean "job"?
        job.hcl:3:1: this is not valid JSON: trailing comma
        job.hcl:1:1: the job must be an object, not a list"#]]
    .assert_eq(&texts.map(first).join("\n"));
    let latin1 = crate::read("job.hcl", b"\n# caf\xe9", &crate::Options::default());
    assert_eq!(latin1.unwrap_err().to_string(), "job.hcl:2: this is not UTF-8 text; save it as UTF-8");
}

#[test]
fn syntax_errors_on_lines_of_their_own_are_all_told() {
    let lines_told = |lines: &str| {
        let problems = try_read(&job_with(lines, "", "")).unwrap_err();
        problems.iter().map(|problem| problem.location.as_ref().unwrap().line).collect::<Vec<_>>()
    };
    assert_eq!(lines_told(r#"type = 'é'; priority = 1; datacenters = ["a" "b"]; region: "x""#), [2, 4, 5]);
    assert_eq!(lines_told(r#""type" = 'a'; "priority" = 1; "region" = 'b'"#), [2, 4]);
    assert_eq!(lines_told(&"type = 'a';".repeat(50)).len(), crate::limits::MAX_SYNTAX_ERRORS);
    // One mistake that spoils the lines after it is told once.
    assert_eq!(lines_told(r#"datacenters = ["a",; type = "b"; region = "c""#), [3]);
    assert_eq!(lines_told(r#"datacenters = [; "a"; "b"; "c"; ]"#), [4]);
    assert_eq!(lines_told(r#"type = "a; b c; d""#), [2]);
}

#[test]
fn a_schedule_that_does_less_than_it_says_gets_a_warning() {
    let warnings =
        |cron: &str| told(&document(&job_with(&format!("type = \"batch\"; periodic {{ {cron} }}"), "", "")).warnings());
    let never = "periodic: no date fits this schedule, so the job never launches by itself";
    assert_eq!(warnings(r#"cron = "0 0 30 2 *""#), never);
    assert_eq!(warnings(r#"crons = ["0 0 30 2 *", "0 0 31 4 *"]"#), never);
    assert_eq!(warnings(r#"crons = ["0 0 29 2 *", "0 0 0 * * * *"]"#), "");
    let too_long = r#"periodic: "0 0 0 * * * * *" has more than 7 fields, and the rest have no effect"#;
    assert_eq!(warnings(r#"cron = "0 0 0 * * * * *""#), too_long);
}

#[test]
fn rules_are_told_in_the_words_of_the_file() {
    let jobs = [
        r#"id = "a b"; priority = 101; type = "bacth""#,
        r#"periodic { cron = "@daily" }"#,
        r#"type = "batch"; periodic {; cron = "@daily"; time_zone = "Mars"; }"#,
        r#"type = "batch"; migrate {}; parameterized {; meta_required = ["a"]; meta_optional = ["a"]; }"#,
        r#"constraint {; attribute = "${node.class}"; operator = "regex"; value = "a"; }"#,
        r#"constraint {; attribute = "${node.class}"; regexp = "("; }"#,
    ];
    let groups = [
        "count = -1",
        "count = 100001",
        r#"restart { interval = "10" }"#,
        r#"restart {; attempts = 10; interval = "1m"; }"#,
        "reschedule { attempts = 2 }",
        r#"reschedule {; attempts = 2; unlimited = false; delay = "1s"; }"#,
        r#"max_client_disconnect = "1m"; disconnect { lost_after = "2m" }"#,
        r#"network {; port "a" { static = 80 }; port "a" { static = 80 }; port "b c" { to = 70000 }; }"#,
        "ephemeral_disk { size = 50 }",
        "count = 5; scaling { max = 3 }",
        r#"task "t" {}; task "../x" {}"#,
    ];
    let tasks = [
        r#"kill_signal = "TERM"; kill_timeout = "-1s""#,
        r#"kill_signal = "TERM""#,
        "resources {; cpu = 0; memory = 1; }",
        r#"dispatch_payload { file = "../../x" }"#,
        r#"env = { "A=B" = "c" }"#,
        "constraint { distinct_hosts = true }",
    ];
    let texts = (jobs.map(|lines| job_with(lines, "", "")).into_iter())
        .chain(groups.map(|lines| job_with("", lines, "")))
        .chain(tasks.map(|lines| job_with("", "", lines)));
    let lines: Vec<_> = texts.map(|text| told(&admit(&text).unwrap_err())).collect();
    expect![[r#"
        id can't contain a space
        priority must be from 1 to 100
        type can't be "bacth"; did you mean "batch"?
        a service job can't be periodic; set type = "batch"
        periodic: "Mars" is not a time zone, such as "America/New_York"
        migrate does not apply to a batch job
        parameterized: meta key "a" is both required and optional
        constraint: operator can't be "regex"; did you mean "regexp"?
        constraint: "(" is not a regular expression: unclosed group
        group "g": count can't be as low as -1
        group "g": count 100001 is above the limit of 100000
        interval must be a duration such as "30s" or "1h30m", not "10"
        group "g", restart: 10 attempts with a delay of 15s don't fit in an interval of 1m
        group "g", reschedule: attempts can't be both counted and unlimited; set unlimited = false, or attempts = 0
        group "g", reschedule: interval must be at least 15s, not 0s
        group "g", reschedule: delay must be at least 5s, not 1s
        group "g": max_client_disconnect is the older spelling of disconnect's lost_after, and they disagree
        group "g", network, port "a": another port has the same label
        group "g", network, port "a": another port has the same number
        group "g", network, port "b c": a label can have only letters, digits, "_", "-" and "."
        group "g", network, port "b c": to can't be as high as 70000
        group "g", task "t", logs: 10 log files of 10 MiB would fill the group's ephemeral_disk of 50 MiB
        group "g": count 5 is outside the scaling limits, 3 to 3
        group "g", task "t": driver is missing
        group "g", task "../x": a task's name can't contain a slash: it names a directory
        group "g", task "../x": driver is missing
        group "g", task "t": another task has the same name
        group "g", task "t": kill_signal "TERM" is not a signal; did you mean "SIGTERM"?
        kill_timeout can't be negative
        group "g", task "t": kill_signal "TERM" is not a signal; did you mean "SIGTERM"?
        group "g", task "t", resources: cpu must be at least 1 MHz
        group "g", task "t", resources: memory must be at least 10 MiB
        group "g", task "t", dispatch_payload: file must be a relative path to a file, without ".."
        group "g", task "t": env key "A=B" can't contain "="
        group "g", task "t", constraint: distinct_hosts belongs on a group or a job"#]]
    .assert_eq(&lines.join("\n"));
}

#[test]
fn what_has_no_effect_gets_a_warning() {
    let text = job_with(
        "update {; max_parallel = 0; canary = 1; }",
        r#"network {; mbits = 10; port "http" {}; }"#,
        r#"env {; A = "${NOMAD_PORT_htpp} ${NOMAD_PORT_http}"; B = vars.b; }; dispatch_payload { file = "x" }"#,
    );
    expect![[r#"
        update: canary has no effect where max_parallel is 0
        group "g", network: mbits is obsolete, and has no effect
        group "g", task "t": no node has a driver "rawexec"; did you mean "raw_exec"?
        group "g", task "t": the group has no port "htpp"; did you mean "http"?
        nothing is named vars, so this stays as it is written; did you mean var?
        group "g", task "t": dispatch_payload has no effect, since the job is not parameterized"#]]
    .assert_eq(&told(&document(&text.replace("raw_exec", "rawexec")).warnings()));
}

//! HCL2. Where Nomad 1.6.3 has an answer, the value that is expected here is that answer.

use std::fs;

use expect_test::expect;
use serde_json::{Value, json};

use super::{job, job_with, told, try_read};
use crate::{Options, VarFile, read};

fn evaluate_with(declarations: &str, expression: &str, options: &Options) -> Result<Value, String> {
    let text = format!(
        "{declarations}\nlocals {{}}\njob \"j\" {{\ntask \"t\" {{\ndriver = \"any\"\nconfig {{\nx = [{expression}\n]\n}}\n}}\n}}"
    );
    let document = read("job.hcl", text.as_bytes(), options).map_err(|problems| told(&problems))?;
    Ok(document.to_json()["Job"]["TaskGroups"][0]["Tasks"][0]["Config"]["x"][0].take())
}

fn evaluate(expression: &str) -> Result<Value, String> {
    evaluate_with("", expression, &Options::default())
}

#[test]
fn expressions_and_functions_give_what_they_give_in_nomad() {
    for case in include_str!("expressions.txt").lines() {
        let (expression, expected) = case.rsplit_once(" ==> ").unwrap();
        assert_eq!(evaluate(expression), Ok(serde_json::from_str(expected).unwrap()), "{expression}");
    }
}

#[test]
fn heredocs_lose_only_the_indentation_that_all_lines_share() {
    assert_eq!(evaluate("<<-E\n    a\n\n      ${1 + 1}\n  E"), Ok(json!("a\n\n  2\n")));
    assert_eq!(evaluate("<<E\n  \\n \"$${a}\"\n  E"), Ok(json!("  \\n \"${a}\"\n")));
    assert_eq!(evaluate("<<E\n%{ for n in [1, 2] ~}\n${n}\n%{ endfor ~}\nE"), Ok(json!("1\n2\n")));
}

#[test]
fn random_functions_have_the_right_form() {
    let id = evaluate("uuidv4()").unwrap();
    assert_eq!(id.as_str().unwrap().parse::<uuid::Uuid>().unwrap().get_version_num(), 4);
    assert!(bcrypt::verify("secret", evaluate("bcrypt(\"secret\", 4)").unwrap().as_str().unwrap()).unwrap());
}

#[test]
fn failures_say_what_was_wrong() {
    let expressions = [
        "uper(\"a\")",
        "upper()",
        "upper([])",
        "1 % 0",
        "[1][3]",
        "{ name = 1 }.nmae",
        "\"a${[]}\"",
        "{ for n in [1, 1] : n => n }",
        "node.meta[lower(\"A\")]",
        "format(\"%d%d\", 1)",
        "range(1, 5, -1)",
        "cidrsubnet(\"10.0.0.0/24\", 2, 4)",
        "rsadecrypt(\"a\", \"b\")",
    ];
    expect![[r#"
        there is no function "uper"; did you mean "upper"?
        upper: the number of arguments must be 1, not 0
        upper: argument 1: expected text, found a list
        this divides by zero
        a list of 1 has no index 3
        there is no key "nmae"; did you mean "name"?
        expected text, found a list
        two elements have the key "1"; put ... after the value to gather them in a list
        "node" is only known at run time, and can't be computed with
        format: the pattern has more verbs than there are values
        range: that step never reaches the end
        cidrsubnet: the range has no room for that subnet
        rsadecrypt: this function is not supported; pass the plain text as a variable"#]]
    .assert_eq(&expressions.map(|expression| evaluate(expression).unwrap_err()).join("\n"));
}

#[test]
fn a_flag_wins_over_a_file_and_a_file_over_the_environment() {
    let declarations =
        "variables {\na = 0\nb = 0\nc = 0\nd = 0\n}\nvariable \"e\" { type = set(string) }\nvariable \"f\" {}";
    let file = |name: &str, text: &str| VarFile { name: name.into(), text: text.into() };
    let options = Options {
        env: ["b", "c", "d", "unknown"].map(|name| (format!("NOMAD_VAR_{name}"), "1".into())).into(),
        var_files: vec![file("a.hcl", "c = 5\nd = 1 + 1"), file("b.json", r#"{"c": 2}"#)],
        vars: vec!["d=3".into(), "e=[2, 1, 2]".into(), "f=[=]".into()],
        ..Options::default()
    };
    let all = evaluate_with(declarations, "[var.a, var.b, var.c, var.d, [for k, _ in var.e : k], var.f]", &options);
    assert_eq!(all, Ok(json!([0, 1, 2, 3, ["1", "2"], "[=]"])));
}

#[test]
fn variables_are_checked() {
    let declarations = r#"
        variable "unset" {}
        variable "size" { type = number }
        variable "shape" {
          type    = object({ a = list(bool) })
          default = { a = ["perhaps"] }
        }
        variable "name" {
          default = "x"
          validation {
            condition     = strlen(var.name) > 1
            error_message = "The name is too short."
          }
        }
        variable "old" { type = "string" }
        locals {
          a = local.b
          b = local.a
        }"#;
    let options = Options { vars: vec!["size=big".into(), "nmae=y".into(), "name".into()], ..Options::default() };
    expect![[r#"
        the job declares no variable "nmae"; did you mean "name"?
        -var "name" must have the form NAME=VALUE
        variable "unset" has no value; give it a default, or pass -var unset=VALUE
        variable "size": expected a number, found "big"
        variable "shape": at "a": expected true or false, found "perhaps"
        variable "name" is not valid: The name is too short.
        this is not a type; types are written without quotes, such as string, list(number) or object({ a = bool })
        local "a" depends on itself"#]]
    .assert_eq(&evaluate_with(declarations, "[var.unset, local.a]", &options).unwrap_err());
}

#[test]
fn locals_may_come_in_any_order() {
    let declarations = "locals {\na = try(local.c.x, 0) + 1\n}\nlocals {\nc = { x = local.b }\nb = 4\n}";
    assert_eq!(evaluate_with(declarations, "local.a", &Options::default()), Ok(json!(5)));
}

#[test]
fn dynamic_blocks_nest_and_keep_their_place() {
    let ports = r#"network {
      port "first" {}
      dynamic "port" {
        for_each = { b = 2, a = null }
        iterator = each
        labels   = [each.key]
        content { to = each.value }
      }
    }
    dynamic "task" {
      for_each = ["x", "y"]
      labels   = ["${task.value}${task.key}"]
      content {
        driver = "any"
        dynamic "env" {
          for_each = task.key == 1 ? [task.value] : []
          content { NAME = upper(env.value) }
        }
      }
    }"#;
    let group = &job(&job_with("", ports, "")).groups[0];
    let ports: Vec<_> = group.ports().map(|ask| (&*ask.port.label, ask.port.to)).collect();
    assert_eq!(ports, [("first", None), ("a", None), ("b", Some(2))]);
    let tasks: Vec<_> =
        group.tasks.iter().map(|task| (&*task.name, task.env.get("NAME").map(String::as_str))).collect();
    assert_eq!(tasks, [("x0", None), ("y1", Some("Y")), ("t", None)]);

    let mistaken = job_with("", r#"dynamic "network" {; for_each = range(5); content { mdoe = 1 }; }"#, "");
    assert_eq!(told(&try_read(&mistaken).unwrap_err()), "network has no setting \"mdoe\"; did you mean \"mode\"?");
}

#[test]
fn files_are_read_only_where_a_directory_is_given() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir_all(directory.path().join("conf/deep")).unwrap();
    for name in ["conf/a.txt", "conf/b.yml", "conf/deep/c.txt"] {
        fs::write(directory.path().join(name), "hi").unwrap();
    }
    let options = Options { base_dir: Some(directory.path().into()), ..Options::default() };
    let absolute = directory.path().join("conf/a.txt");
    let cases = [
        (r#"file("conf/a.txt")"#.into(), json!("hi")),
        (format!("filebase64({absolute:?})"), json!("aGk=")),
        (r#"[fileexists("conf/a.txt"), fileexists("conf")]"#.into(), json!([true, false])),
        (r#"fileset(".", "conf/*.{txt,yml}")"#.into(), json!(["conf/a.txt", "conf/b.yml"])),
        (r#"fileset("conf", "**/*.txt")"#.into(), json!(["a.txt", "deep/c.txt"])),
        (r#"abspath("conf/deep/../a.txt")"#.into(), json!(absolute)),
    ];
    for (expression, expected) in cases {
        assert_eq!(evaluate_with("", &expression, &options), Ok(expected));
        assert!(evaluate(&expression).unwrap_err().ends_with("can't look at files"), "{expression}");
    }
    assert!(evaluate(r#"pathexpand("~/x")"#).unwrap_err().ends_with("can't look at files"));
    assert_eq!(evaluate_with("", r#"file("no")"#, &options).unwrap_err(), "file: can't read \"no\": entity not found");
}

//! Go templates, their functions, and the env files that they make.

use std::sync::Arc;
use std::time::SystemTime;

use drover_fuzz::{Rng, run, texts};
use drover_template::{Inputs, Need, Template, env_file, function_names};
use serde_json::json;

const EXPECTED: &str = include_str!("../../../../crates/template/src/expected.txt");

fn renders(text: &str) -> bool {
    let variable = Need::Variable { path: "db".into(), namespace: None };
    let items = json!({ "Path": "db", "Items": { "user": "ada", "password": "swordfish" } });
    let inputs =
        Inputs::new([("A".into(), "é".into())].into(), [(variable, Arc::new(items))].into(), SystemTime::UNIX_EPOCH);
    Template::parse(text, "", "").is_ok_and(|template| template.render(inputs).output.is_ok())
}

#[test]
fn templates() {
    texts(&Vec::from_iter(EXPECTED.lines().filter_map(|line| Some(line.split_once(" => ")?.0))), 2000, renders);
}

#[test]
fn functions_with_awkward_arguments() {
    const AWKWARD: &str = r#"0 1 -1 2 0.5 1e308 9223372036854775807 -9223372036854775808 true "" "é☃" "%" "%[9]é" "%*d" "%.9d" "a/b"
        "-" "." "@" "a|b" "{" "1h" "(" "2006-01-02_15:04:05.000" (sprig_list) (sprig_list·1·"a") (nomadVar·"db") (parseJSON·"null")
        (parseJSON·"[[1],{}]") (parseFloat·"NaN")"#;
    let awkward = Vec::from_iter(AWKWARD.split_whitespace());
    let names =
        Vec::from_iter(function_names().chain(["printf", "slice", "index", "len", "lt", "eq", "html", "js", "call"]));
    let call = |rng: &mut Rng| {
        let arguments = Vec::from_iter((0..rng.usize(1..4)).map(|_| awkward[rng.usize(..awkward.len())]));
        format!("{{{{ {} {} }}}}", names[rng.usize(..names.len())], arguments.join(" ").replace('·', " "))
    };
    run(5000, call, |text| renders(text));
}

#[test]
fn delimiters() {
    texts(&["[[ ]]", "<% %>", "é ☃"], 1000, |both| {
        let (left, right) = both.split_once(' ').unwrap_or((both, ""));
        Template::parse(&format!("a {left}- if 1 {right}é{left} end -{right} b"), left, right).is_ok()
    });
}

#[test]
fn env_files() {
    let sample = "\u{feff}# note\r\n\texport A = b c # d\r\nB=\"x\\n\\u00e9 #\"'\\n '\r\n\r\nC=\r\nD=a=b\\c";
    texts(&[sample], 5000, |text| {
        let pairs = env_file::parse(text).inspect(|pairs| {
            assert!(pairs.iter().all(|(name, value)| !name.contains(['=', '\0']) && !value.contains('\0')));
        });
        pairs.is_ok()
    });
}

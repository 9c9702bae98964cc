//! Files that are too large, too deep or mangled get a refusal, never a crash.

use std::thread;

use super::{EVERYTHING, EVERYTHING_JSON, LATER, admit, job_with, try_read};
use crate::limits::{MAX_DEPTH, MAX_FILE_BYTES, MAX_PROBLEMS, MAX_SYNTAX_NODES};
use crate::{Defaults, Document, EXAMPLE, Options, diff, read, to_nomad_json};

/// Half the stack of a Tokio worker.
fn on_small_stack(test: fn()) {
    thread::Builder::new().stack_size(1 << 20).spawn(test).unwrap().join().unwrap();
}

fn with_value(expression: &str) -> String {
    format!("locals {{\nx = {expression}\n}}\n{}", job_with("", "", ""))
}

#[track_caller]
fn check_refused(text: &str, reason: &str) {
    let problems = admit(text).unwrap_err();
    assert!(problems.iter().any(|problem| problem.message.contains(reason)), "{problems}");
    assert!(problems.len() <= MAX_PROBLEMS && problems.render(false).len() < 1 << 20);
}

#[test]
fn nesting_is_evaluated_up_to_the_limit_and_refused_past_it() {
    on_small_stack(|| {
        let wrappers = [
            ("(", ")"),
            ("[", "][0] + 0 == 1 ? 1 : 1"),
            ("{ a = ", " }.a"),
            ("-", ""),
            ("max(0, ", ")"),
            ("try(", ", 1)"),
            ("[for x in [1] : ", "][0]"),
            ("\"0${", "}\""),
            ("true ? ", " : 1"),
        ];
        for (open, close) in wrappers {
            let nested = |depth: usize| with_value(&format!("{}1{}", open.repeat(depth), close.repeat(depth)));
            admit(&nested(MAX_DEPTH - 3)).unwrap();
            check_refused(&nested(10_000), "nested more than");
        }
        check_refused(&with_value(&format!("\"{}\"", "%{if true}".repeat(10_000))), "nested more than");
        check_refused(&with_value(&format!("[]{}", "[*]".repeat(10_000))), "nested more than");
        check_refused(&with_value(&format!("yamldecode(\"{}\")", "- ".repeat(10_000))), "nested more than");
        check_refused(&with_value(&format!("jsondecode(\"{}\")", "[".repeat(10_000))), "recursion limit");
        check_refused(&"a {\n".repeat(10_000), "nested more than");
        check_refused(&"\"a\" { ".repeat(10_000), "nested more than");
        check_refused(&"{\"a\":".repeat(10_000), "recursion limit");
    });
}

#[test]
fn long_chains_are_not_nesting() {
    on_small_stack(|| {
        admit(&with_value(&format!("0{}", " + 1 * 2".repeat(10_000)))).unwrap();
        let chain = |form: &str| {
            let locals: String =
                (0..5000).map(|n| format!("l{n} = {}\n", form.replace('#', &format!("local.l{}", n + 1)))).collect();
            format!("locals {{\n{locals}l5000 = 1\n}}\n{}", job_with("", "", ""))
        };
        admit(&chain("#")).unwrap();
        check_refused(&chain("[#]"), "nested more than");
        check_refused(&chain("[#, #]"), "expands past the limit");
        check_refused(&chain("\"${#}${#}\""), "expands past the limit");
    });
}

#[test]
fn expansion_has_a_limit() {
    let large = "format(\"%100000s\", \"\")";
    let aliases: String = (0..30).map(|n| format!("- &a{} [*a{n}, *a{n}]\\n", n + 1)).collect();
    for expression in [
        "[for a in range(9999) : [for b in range(9999) : [for c in range(9999) : 1]]]".into(),
        "[for a in range(9999) : try(range(1e9), 0)]".into(),
        "setproduct(range(9999), range(9999), range(9999))".into(),
        "format(\"%99999999999s\", \"\")".into(),
        "indent(99999999999, \"\")".into(),
        format!("replace({large}, \" \", {large})"),
        format!("regex_replace({large}, \" \", {large})"),
        format!("join({large}, range(9999))"),
        format!("formatlist(\"%s%s\", {large}, range(9999))"),
        format!("yamldecode(\"- &a0 x\\n{aliases}\")"),
    ] {
        check_refused(&with_value(&expression), "expands past the limit");
    }
    check_refused(&with_value("range(1e18)"), "limit of 10000 numbers");
    let dynamic =
        |name: &str, inner: &str| format!("dynamic \"{name}\" {{; for_each = range(9999); content {{; {inner}; }}; }}");
    check_refused(&job_with("", &dynamic("service", &dynamic("check", "")), ""), "limit of 50000 blocks");
    check_refused(&job_with(&dynamic("constraint", "regexp = \"a\""), "", ""), "limit of 256 regular expressions");
}

#[test]
fn size_has_a_limit() {
    check_refused(&" ".repeat(MAX_FILE_BYTES + 1), "larger than the limit");
    check_refused(&with_value(&format!("<<E\n{}E", "\n".repeat(MAX_SYNTAX_NODES))), "limit of 250000 elements");
    check_refused(&job_with(&(0..1000).map(|n| format!("a{n} = 1;")).collect::<String>(), "", ""), "has no setting");
}

#[test]
fn no_function_panics_on_awkward_arguments() {
    const AWKWARD: &str = r#"null true 0 1 -1 0.5 128 1e300 18446744073709551615 170141183460469231731687303715884105727
        (-170141183460469231731687303715884105727-1) "" "é☃" "%" "%[9]é" "%.9999f" "'" "-" "::/0" "0.0.0.0/32" "2562047h"
        "9999-12-31T23:59:59Z" "-009999-01-02T00:00:00+☃☃" [] [null] [[]] ["a",1] {} {a=null} setunion([1.5,1])"#;

    let (awkward, mut rng) = (Vec::from_iter(AWKWARD.split_whitespace()), fastrand::Rng::with_seed(1));
    for name in crate::hcl::function_names().filter(|name| *name != "bcrypt") {
        let mut call = |_| {
            let arguments: Vec<_> = (0..rng.usize(1..4)).map(|_| *rng.choice(&awkward).unwrap()).collect();
            format!("can({name}({}))", arguments.join(", "))
        };
        let mut answered = 0;
        for _ in 0..seeds() / 60 {
            match try_read(&with_value(&format!("[{}]", Vec::from_iter((0..10).map(&mut call)).join(", ")))) {
                Ok(_) => answered += 1,
                Err(problems) => assert!(problems.to_string().contains("expands past the limit"), "{problems}"),
            }
        }
        assert!(answered > 0, "{name}");
    }
}

/// `JOBSPEC_SEEDS` makes the random tests run longer.
fn seeds() -> u64 {
    std::env::var("JOBSPEC_SEEDS").map_or(600, |seeds| seeds.parse().unwrap())
}

fn mutate(rng: &mut fastrand::Rng, text: &mut Vec<u8>, donors: &[String]) {
    const TOKENS: &str = r#"{ } [ ] ( ) " ${ %{ ~} $${ <<E <<-E \ \u \x = , . ... * [*] ? : - ! # /* null true 0 -1 1e999 0.5
        99999999999999999999 170141183460469231731687303715884105727 "" é ☃ for dynamic var. local. {} []"#;

    let start = rng.usize(..=text.len());
    let end = text.len().min(start + [0, 1, 4, 40][rng.usize(..4)]);
    let donor = rng.choice(donors).unwrap().as_bytes();
    let from = rng.usize(..donor.len());
    let insert = match rng.u8(..8) {
        0 => &[][..],
        1 => b"\n",
        2 | 3 => &donor[from..donor.len().min(from + rng.usize(..60))],
        _ => rng.choice(TOKENS.split_whitespace().collect::<Vec<_>>()).unwrap().as_bytes(),
    };
    text.splice(start..end, insert.iter().copied());
}

/// Whatever is read must also come back unchanged from what Drover prints  for it.
#[test]
fn a_mangled_file_is_refused_or_read_faithfully() {
    let expressions = include_str!("expressions.txt").lines().filter_map(|case| Some(case.rsplit_once(" ==> ")?.0));
    let mut samples: Vec<_> = expressions.map(with_value).collect();
    let old_style = LATER.replace(" {\n", "\n{\n");
    let files = [EVERYTHING, EVERYTHING_JSON, LATER, &old_style, EXAMPLE].map(str::to_owned);
    samples.extend(files.iter().cycle().take(samples.len() / 2).cloned());

    let seeds = seeds();
    let mut accepted = 0;
    for seed in 0..seeds {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut text = rng.choice(&samples).unwrap().clone().into_bytes();
        (0..rng.usize(1..3)).for_each(|_| mutate(&mut rng, &mut text, &samples));
        let outcome = std::panic::catch_unwind(|| check_mangled(&text));
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}:\n{}", String::from_utf8_lossy(&text))));
    }
    assert!(accepted > seeds / 50, "only {accepted} files were still jobs");
}

fn check_mangled(text: &[u8]) -> bool {
    let defaults = Defaults::default();
    let decoded = read("job.hcl", text, &Options::default()).and_then(|document| {
        document.warnings().render(true);
        Ok((document.decode(&defaults)?, document))
    });
    let (job, document) = match decoded {
        Ok(decoded) => decoded,
        Err(problems) => {
            assert!(!problems.render(true).is_empty());
            assert_eq!(problems.to_string().lines().count(), problems.len(), "{problems}");
            return false;
        }
    };
    let printed = [try_read(&document.to_json().to_string()).unwrap(), Document::from_json(to_nomad_json(&job))];
    for again in printed.map(|document| document.decode(&defaults).unwrap()) {
        assert!(again == job, "{}", diff(Some(&job), &again));
    }
    true
}

use std::time::Duration;

use serde_json::json;

use super::*;

fn variable(path: &str) -> Need {
    Need::Variable { path: path.into(), namespace: None }
}

fn inputs() -> Inputs {
    let metadata = json!({ "Path": "db", "Namespace": "default" });
    let instance = |id, status, tags| json!({ "ID": id, "Status": status, "Tags": tags, "Meta": {} });
    let instances =
        json!([instance("a", "passing", ["x"]), instance("b", "critical", ["x"]), instance("c", "passing", ["y"])]);
    let service = |provider| Need::Service { provider, name: "web".into(), datacenter: None };
    let known = [
        (variable("db"), json!({ "Path": "db", "Items": { "user": "ada", "password": "swordfish" } })),
        (variable("absent"), json!(null)),
        (Need::Variables { prefix: String::new(), namespace: None }, json!([metadata])),
        (service(Provider::Consul), instances.clone()),
        (service(Provider::Nomad), instances),
        (Need::Keys { prefix: "app".into(), datacenter: None }, json!({ "app/": "", "app/a": "1", "app/b/c": "2" })),
    ];
    Inputs {
        env: Arc::new([("NOMAD_TASK_NAME".into(), "main".into())].into()),
        known: known.into_iter().map(|(need, json)| (need, Arc::new(json))).collect(),
        now: SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000),
        error_on_missing_key: false,
        is_out_of_time: Arc::new(|| false),
    }
}

fn render_from(text: &str, inputs: Inputs) -> String {
    match Template::parse(text, "", "").map_err(Stop::Failed).and_then(|template| template.render(inputs).output) {
        Ok(output) => output,
        Err(Stop::Waiting(need)) => format!("waiting for {need}"),
        Err(Stop::Failed(mistake)) => mistake.to_string(),
    }
}

#[track_caller]
fn check(text: &str, expected: &str) {
    assert_eq!(render_from(text, inputs()), expected, "{text}");
}

/// Each line is a template, then what Nomad 1.6 makes of it.
#[test]
fn functions_give_what_they_give_in_nomad() {
    include_str!("expected.txt").lines().map(|line| line.split_once(" => ").unwrap()).for_each(|(a, b)| check(a, b));
}

#[test]
fn services_and_keys_are_filtered() {
    let ids = |call: &str| render_from(&format!("{{{{ range {call} }}}}{{{{ .ID }}}}{{{{ end }}}}"), inputs());
    let calls = ["service `web`", "service `x.web|any`", "service `web` `critical`", "nomadService `x.web`"];
    assert_eq!(calls.map(ids), ["ac", "ab", "b", "ab"]);
    let chosen = BTreeSet::from_iter((0..30).map(|key| ids(&format!("nomadService 1 `{key}` `web`"))));
    assert_eq!(Vec::from_iter(chosen), ["a", "b", "c"]);
    check(r#"{{ range service "web" }}[{{ index .Meta "absent" }}]{{ end }}"#, "[][]");
    check(
        r#"{{ range ls "app" }}{{ .Key }}={{ .Value }}{{ end }} {{ tree "/app" | explode }}"#,
        "a=1 map[a:1 b:map[c:2]]",
    );
    check(
        r#"{{ timestamp }} {{ timestamp "unix" }} {{ timestamp "Jan 2 15:04" }}"#,
        "2001-09-09T01:46:40Z 1000000000 Sep 9 01:46",
    );
}

#[test]
fn a_rendering_stops_at_the_first_thing_that_it_lacks() {
    let text = r#"{{ if nomadVarExists "db" }}{{ nomadVar "absent" }}{{ end }}{{ secret "pki/issue/a" "ttl=1h" }}"#;
    let rendering = Template::parse(text, "", "").unwrap().render(inputs());
    assert_eq!(rendering.output, Err(Stop::Waiting(variable("absent"))));
    assert_eq!(rendering.needs, [variable("db"), variable("absent")].into());
    check(r#"{{ keyOrDefault "unknown" "d" }}"#, "waiting for Consul key unknown");
}

#[test]
fn a_mistake_has_a_line_and_repeats_no_value() {
    check("a\n{{ if false }}{{ nomadvar `x` }}{{ end }}", r#"line 2: there is no function "nomadvar""#);
    check("{{ plugin `ls` }}", "line 1: the function plugin is not allowed: it would reach outside the task");
    check("\n\n{{ toUpper 1 }}", "line 3: toUpper: argument 1 must be text, not int");
    check("{{ 1 | divide 0 }}", "line 1: divide: it divides by zero, or the result is too large");
    assert!(render_from("\r\n{{ end }}", inputs()).starts_with("line 2: "));
    let strict = Inputs { error_on_missing_key: true, ..inputs() };
    assert_eq!(render_from("{{ (nomadVar `db`).usr }}", strict), r#"line 1: there is no key "usr""#);

    // These name what they wait for, as they must.
    let asks = |call: &str| !Template::parse(call, "", "").unwrap().render(inputs()).needs.iter().eq([&variable("db")]);
    for (name, count) in function_names().flat_map(|name| (1..=3).map(move |count| (name, count))) {
        let call = format!("{{{{ $s := (nomadVar `db`).password }}}}{{{{ $_ := {name} {} }}}}", "$s ".repeat(count));
        assert!(asks(&call) || !render_from(&call, inputs()).contains("swordfish"), "{call}");
    }
}

#[test]
fn every_block_has_exactly_one_end() {
    check("{{ if false }}a{{ else if true }}b{{ else }}c{{ end }}d{{ with 1 }}e{{ end -}} \n", "bde");
    check("a\n{{ with 1 }}\n{{ if . }}b{{ end }}", "line 2: this has no {{ end }}");
    check("\n{{ define `a` }}b", "line 2: this has no {{ end }}");
    check("a\nb\n{{ end }}c", "line 3: an end or an else here, or soon after, belongs to nothing");
    let chain = |length| format!("{{{{ if 1 }}}}a{}{{{{ end }}}}", "{{ else if 1 }}".repeat(length));
    check(&chain(100), "a");
    let deepest = format!("{}{}{}", "{{ if 1 }}".repeat(97), chain(100), "{{ end }}".repeat(97));
    check(&deepest, "a");
    check(&chain(50_000), "line 1: a template may have 100 of else if and else with");
}

/// A gateway parses whatever it is sent.
#[test]
fn no_jumble_of_syntax_causes_a_panic() {
    let words = "{{ {{ {{ }} }} }} {{- -}} if else end range with define block template break nil ( ) | . .a $ $a := = , \
        \"a\" \" ` ' '\\ \"\\u \\x /* */ 1 - 0x 1e é scratch printf index";
    let (words, mut random) = (Vec::from_iter(words.split(' ')), fastrand::Rng::with_seed(1));
    let mut parsed = 0;
    for _ in 0..50_000 {
        let length = random.usize(1..8);
        let jumble: String =
            (0..length).flat_map(|_| [words[random.usize(..words.len())], ["", " "][random.usize(..2)]]).collect();
        let text = format!("{{{{{jumble}{}", ["", "}}"][random.usize(..2)]);
        parsed +=
            Template::parse_here(&text, "", "").map_or(0, |template| template.render(inputs()).output.map_or(0, |_| 1));
    }
    assert!(parsed > 100, "{parsed}");
}

#[test]
fn work_and_output_are_bounded() {
    let big = r#"{{ $s := sprig_repeat 1000000 "x" }}"#;
    for (text, said) in [
        (format!("{big}{{{{ range 99 }}}}{{{{ $s }}}}{{{{ end }}}}"), "output is longer"),
        (format!("{big}{{{{ range 99 }}}}{{{{ $s = print $s $s }}}}{{{{ end }}}}"), "more work"),
        (format!("{big}{{{{ replaceAll `x` $s $s }}}}"), "more work"),
        (format!("{big}{{{{ printf (sprig_repeat 9999 `%[1]s`) $s }}}}"), "more work"),
        ("{{ $l := 1 }}{{ range 999 }}{{ $l = sprig_list $l }}{{ end }}".into(), "nested more"),
        ("{{ loop 9000000000000000000 }}".into(), "more work"),
        (format!("{{{{ regexMatch `a{}` `a` }}}}", "+".repeat(240)), "regexMatch: "),
        ("{{ range 9000000000 }}{{ end }}".into(), "loops have taken"),
        (r#"{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}"#.into(), "recursion limit"),
    ] {
        assert!(render_from(&text, inputs()).contains(said), "{text}");
    }
    assert_eq!(
        render_from("{{ 1 }}", Inputs { is_out_of_time: Arc::new(|| true), ..inputs() }),
        "line 1: the template takes too long"
    );
}

#[test]
fn an_env_file_is_read_with_its_quotes_and_comments() {
    let text = "\u{feff}# note\r\n\texport A = b c # d\r\nB=\"x\\n\\u00e9 #\"'\\n '\r\n\r\nC=\r\nD=a=b\\c";
    let pairs = [("A", "b c"), ("B", "x\né #\\n "), ("C", ""), ("D", "a=b\\c")];
    assert_eq!(env_file::parse(text), Ok(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()));
    for bad in ["swordfish", "A=\"swordfish", "A='swordfish", "A=\"\\swordfish\"", "sword fish=1", "A=\"\\u0000\""] {
        let mistake = env_file::parse(&format!("OK=1\n{bad}")).unwrap_err();
        assert!(mistake.line == 2 && !mistake.message.contains("sword"), "{bad}");
    }
}

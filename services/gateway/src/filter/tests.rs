use serde_json::json;

use super::*;

fn judge(text: &str) -> Result<bool, String> {
    let brief = json!({
        "ID": "web", "Priority": 50, "Stop": false, "Periodic": true, "SubmitTime": 1_798_225_724_300_727_227_u64,
        "Datacenters": ["dc1", "dc2"], "Meta": { "team": "a", "a.b/c": "\"x\"" }, "Multiregion": null, "notes": "",
    });
    let groups = json!([{ "Name": "g", "Count": 1, "Meta": null }, { "Name": "h", "Count": 2, "Meta": { "k": "v" } }]);
    let whole = || json!({ "Periodic": { "Enabled": true }, "TaskGroups": groups });
    Filter::parse(text).and_then(|filter| filter.unwrap().admits(&brief, &whole)).map_err(|error| error.message)
}

#[test]
fn each_operator_holds_and_its_opposite_does_not() {
    for (holds, fails) in [
        ("ID==web", "ID != `web`"),
        (r#"Priority == "50""#, "Priority == 50.5"),
        ("SubmitTime == 1798225724300727227", "SubmitTime == 1798225724300727226"),
        ("Stop == 0", "Stop == true"),
        ("we in ID", "ID not contains we"),
        (r#""dc2" in Datacenters"#, "dc in Datacenters"),
        ("Meta contains team", "team not in Meta"),
        (r#"ID matches "^w.b$""#, r"ID not matches `\w+`"),
        ("notes is empty", "Datacenters is empty"),
        ("Periodic is not empty", "Multiregion is not empty"),
        (r#"Meta["a.b/c"] == "\"x\"""#, "Meta.team == b"),
        (r#""/Meta/a.b~1c" contains x"#, r#""/Datacenters/0" == dc2"#),
        ("Periodic.Enabled == true", "TaskGroups.1.Name == g"),
        ("any TaskGroups as g { g.Meta.k == v }", "all TaskGroups as g { g.Count == 1 }"),
        ("any TaskGroups as i, g { i == 1 and g.Name == h }", "any TaskGroups as i, _ { i == 2 }"),
        ("any Meta as key { key == team }", "any Meta as _, value { value == team }"),
        ("ID == web or ID == a and ID == b", "(ID == web or ID == a) and ID == b"),
        ("not ID == a and not (Stop == true)", "not ID == web and Stop == false"),
    ] {
        assert_eq!((judge(holds), judge(fails)), (Ok(true), Ok(false)), "{holds}; {fails}");
    }
}

#[test]
fn what_is_absent_is_empty_and_equals_nothing() {
    for absent in ["Meta.owner", "Multiregion.Regions", "TaskGroups.7.Name"] {
        let tests = ["== a", "contains a", "matches a", "is not empty", "!= a", "not contains a", "is empty"];
        let answers = tests.map(|test| judge(&format!("{absent} {test}")).unwrap());
        assert_eq!(answers, [false, false, false, false, true, true, true], "{absent}");
        assert_eq!(judge(&format!("all {absent} as it {{ it == a }}")), Ok(true));
    }
}

#[test]
fn the_whole_record_is_made_only_when_it_is_needed() {
    let filter = Filter::parse("ID == web").unwrap().unwrap();
    assert_eq!(filter.admits(&json!({ "ID": "web" }), &|| unreachable!()), Ok(true));
    assert!(Filter::parse(" ").unwrap().is_none());
}

#[test]
fn a_mistake_is_named() {
    for (text, says) in [
        ("ID ==", "expected a value at character 6"),
        ("Priority > 3", "expected ==, !=, in, contains, matches, is or not at character 10"),
        ("ID == a-b", "expected and, or, or the end at character 8"),
        ("(ID == \"é\"", "expected ) at character 11"),
        ("ID == \"web", "expected a closed string with valid escapes at character 7"),
        ("\"ID\" == web", r#""ID" is a value, not a selector"#),
        ("ID matches `(`", r#""(" is not a usable regular expression: unclosed group"#),
        ("id == web", r#""id" is not a field of what is listed"#),
        ("Periodic.Enabeld == true", r#""Periodic.Enabeld" is not a field of what is listed"#),
        ("TaskGroups.Name == g", r#""TaskGroups.Name" is not a field of what is listed"#),
        ("Priority == high", r#""Priority" is a number, not "high""#),
        ("any ID as c { c == w }", r#""ID" is neither a list nor a map"#),
    ] {
        assert_eq!(judge(text), Err(format!("filter: {says}")));
    }
}

#[test]
fn size_depth_and_work_are_bounded() {
    let laborious = format!("{}ID == a{}", "any Datacenters as d {".repeat(30), "}".repeat(30));
    for (text, limit) in [
        (format!("ID == `{}`", "a".repeat(MAX_BYTES)), "8 KiB"),
        ("(".repeat(4000), "limit of 32"),
        ("not ".repeat(2000), "limit of 32"),
        (["ID matches a"; 17].join(" or "), "16 regular expressions"),
        (r"ID matches `(\w{100}){100}`".to_owned(), "size limit"),
        (laborious, "20000 steps"),
    ] {
        assert!(judge(&text).unwrap_err().contains(limit), "{limit}");
    }
}

#[test]
fn the_records_of_a_listing_share_one_budget() {
    let (filter, record) = (|| Filter::parse("ID == a").unwrap().unwrap(), json!({ "ID": "a" }));
    let judge = |filter: &Filter| filter.admits(&record, &|| Value::Null).map_err(|error| error.message);
    let nearly_spent = filter();
    nearly_spent.budget.steps.store(MAX_STEPS_IN_ALL - 3, Ordering::Relaxed);
    assert_eq!(judge(&nearly_spent), Ok(true));
    assert!(judge(&nearly_spent).unwrap_err().ends_with("steps for the listing"));
    let late = filter();
    late.budget.deadline.set(Instant::now() - Duration::from_millis(1)).unwrap();
    assert!(judge(&late).unwrap_err().ends_with("the limit of 30s"));
}

#[test]
fn no_mangled_filter_causes_a_panic() {
    let samples = [
        r#"ID == web or not (Priority != 50.5 and "dc2" in Datacenters) and notes is not empty"#,
        r#"any TaskGroups as i, g { all g.Meta as k { k not matches `^v+$` } or i == -1 }"#,
        r#"Meta["a.b/c"] contains "\"x\u00e9" and "/Meta/a.b~1c" not contains x and TaskGroups.1.Name == g"#,
    ];
    drover_fuzz::texts(&samples, 5000, |text| text.trim().is_empty() || judge(text).is_ok());
}

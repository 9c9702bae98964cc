//! What is wrong with a service is said at submit, not by a check that can never pass.

use expect_test::expect;

use super::{admit, job_with, told};

#[test]
fn a_service_that_could_not_work_is_refused() {
    let check = |lines: &str| format!("port = 80; check {{; interval = \"1s\"; timeout = \"1s\"; {lines}; }}");
    let http = |lines: &str| check(&format!("type = \"http\"; path = \"/\"; {lines}"));
    let services = [
        r#"name = "a_b""#.to_owned(),
        r#"address = "192.0.2.1"; address_mode = "host""#.to_owned(),
        format!("tags = [{:?}]", "x".repeat(25_000)),
        r#"dynamic "check" {; for_each = range(65); content {; type = "tcp"; port = 1; interval = "1s"; timeout = "1s"; }; }"#.to_owned(),
        check(r#"type = "http"; path = "http://elsewhere/""#),
        http(r#"protocol = "ftp""#),
        http(r#"method = "GET /""#),
        http(r#"header { A = ["a\r\nB: b"] }"#),
        http(r#"initial_status = "fine""#),
        http("expose = true"),
        "connect { native = true }".to_owned(),
    ];
    let refusal = |lines: &String| told(&admit(&job_with("", &format!("service {{; {lines}; }}"), "")).unwrap_err());
    expect![[r#"
        group "g", service: name "a_b" must be fit for DNS: at most 63 letters, digits and inner dashes
        group "g", service: address can be given only with address_mode "auto"
        group "g": the names, tags and meta of the group's services pass the limit of 24 KiB
        group "g": the group has 65 checks, and the limit is 64
        group "g", service, check: path must be a path, not a whole URL
        group "g", service, check: protocol must be "http" or "https"
        group "g", service, check: method must be one word, such as "HEAD"
        group "g", service, check: a header has a name of one word, and values of one line
        group "g", service, check: initial_status must be "passing", "warning" or "critical"
        group "g", service, check: expose is not supported yet
        group "g", service: connect is not supported yet"#]]
    .assert_eq(&services.iter().map(refusal).collect::<Vec<_>>().join("\n"));

    let script = format!("service {{; provider = \"nomad\"; {}; }}", check(r#"type = "script"; command = "true""#));
    admit(&job_with("", &script, "")).unwrap();
    let two_tasks = format!("{script}; task \"u\" {{; driver = \"raw_exec\"; config {{ command = \"true\" }}; }}");
    assert!(told(&admit(&job_with("", &two_tasks, "")).unwrap_err()).ends_with("a script check must name its task"));
}

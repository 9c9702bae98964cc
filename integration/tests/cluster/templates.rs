//! Templates: what they wait for, what follows a change, and where they may write.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use drover_integration::harness::{Cluster, Consul, Job, Run, text, until, until_equal};
use rustix::process::{Signal, kill_process};

use crate::cluster;
use crate::variables::files_holding;

/// Notes `$VALUE` at each start, and each SIGHUP, in `local/seen`.
pub const WITNESS: &str = r#"
trap 'echo hup >>local/seen' HUP
echo "start $VALUE" >>local/seen
sleep 600 & while :; do wait; done"#;

pub fn template(destination: &str, data: &str, more: &str) -> String {
    format!("template {{\ndestination = {destination:?}\nsplay = \"0s\"\n{more}\ndata = <<EOT\n{data}\nEOT\n}}")
}

pub fn path(cluster: &Cluster, run: &Run, name: &str) -> PathBuf {
    cluster.data().join(format!("node-1/alloc/{}/main/{name}", run.alloc))
}

#[track_caller]
pub fn until_file(cluster: &Cluster, run: &Run, name: &str, wanted: &str) {
    until_equal(name, || fs::read_to_string(path(cluster, run, name)).unwrap_or_default(), wanted);
}

#[track_caller]
pub fn until_event(cluster: &Cluster, job: &str, wanted: &str) {
    until(&format!("an event of {job} that says {wanted:?}"), || {
        let events =
            cluster.allocs(job).into_iter().filter_map(|it| it["TaskStates"]["main"]["Events"].as_array().cloned());
        events.flatten().any(|event| text(&event["DisplayMessage"]).contains(wanted))
    });
}

/// As an upgrade does, and not as a crash does.
pub fn restart_node(cluster: &Cluster) {
    let old = cluster.pid("node-1");
    kill_process(old, Signal::TERM).unwrap();
    until("the node to come back", || cluster.processes().get("node-1").is_some_and(|&pid| pid != old));
}

#[test]
fn a_task_waits_for_its_templates_and_follows_their_changes() {
    let cluster = cluster().start();
    let put = |path: &str, value: &str| _ = cluster.cli().ok(&["var", "put", "-force", path, &format!("v={value}")]);
    let of = |path: &str| format!("{{{{ (nomadVar {path:?}).v }}}}");
    let script = "change_mode = \"script\"\nchange_script {\ncommand = \"/bin/sh\"\nargs = [\"-c\", \"echo script >>local/seen\"]\n}";
    let blocks = [
        template("secrets/env", r#"VALUE={{ (nomadVar "env").v | toJSON }} # {{ timestamp "05.000" }}"#, "env = true"),
        template("local/signal", &of("signal"), "change_mode = \"signal\"\nchange_signal = \"SIGHUP\""),
        template("local/script", &of("script"), script),
        template("local/once", &of("noop"), "once = true"),
        template("local/noop", &of("noop"), "change_mode = \"noop\"\nwait { min = \"200ms\" }"),
        template(
            "${NOMAD_ALLOC_DIR}/deep/down",
            r#"[[ env "node.unique.name" ]] {{ [[ file "local/once" | trimSpace ]]"#,
            "left_delimiter = \"[[\"\nright_delimiter = \"]]\"\nperms = \"640\"",
        ),
    ];
    ["signal", "script", "noop"].iter().for_each(|path| put(path, "1"));
    cluster.submit(&cluster.journal.service("app", WITNESS).in_task(&blocks.join("\n")));
    until("the status to say why", || cluster.cli().ok(&["job", "status", "app"]).contains("waiting for variable env"));

    put("env", "sword \"fish\"");
    let [run] = cluster.journal.until_started("app");
    let mut seen = String::new();
    let mut sees = |line: &str| {
        seen += &format!("{line}\n");
        until_file(&cluster, &run, "local/seen", &seen);
    };
    sees("start sword \"fish\"");
    until_file(&cluster, &run, "../alloc/deep/down", "node-1 {{ 1\n");
    assert_eq!(fs::metadata(path(&cluster, &run, "../alloc/deep/down")).unwrap().mode() & 0o7777, 0o640);

    put("noop", "2");
    until_file(&cluster, &run, "local/noop", "2\n");
    put("signal", "2");
    sees("hup");
    put("script", "2");
    sees("script");
    put("env", "second");
    sees("start second");

    // Neither a new client nor the task's own edit is a change. One that the client was away for is.
    fs::write(path(&cluster, &run, "secrets/env"), "edited").unwrap();
    cluster.freeze("node-1");
    put("signal", "3");
    cluster.kill("node-1");
    sees("hup");
    cluster.cli().ok(&["var", "purge", "signal"]);
    until_event(&cluster, "app", "local/signal is left as it is: waiting for variable signal");
    put("env", "third");
    sees("start third");
    assert_eq!(
        ["local/once", "local/signal"].map(|name| fs::read_to_string(path(&cluster, &run, name)).unwrap()),
        ["1\n", "3\n"]
    );

    let elsewhere = files_holding(cluster.data(), "third").into_iter().filter(|path| !path.contains("/main/"));
    assert_eq!(Vec::from_iter(elsewhere), [""; 0]);
}

#[test]
fn a_template_that_cannot_work_says_why_and_stays_in_its_directory() {
    let cluster = cluster().start();
    let job = |id: &str, block: &str| -> Job { cluster.journal.batch(id, "true").in_task(block) };
    for (data, said) in [
        ("a\n{{ nomadvar `x` }}", "line 2 of data: there is no function \"nomadvar\""),
        ("{{ if true }}", "line 1 of data: this has no {{ end }}"),
        ("{{ secret `kv/a` }}", "needs the task to have a vault block"),
    ] {
        cluster.run(&job("refused", &template("local/a", data, ""))).exited(1).said(said);
    }

    cluster.cli().ok(&["var", "put", "db", "password=swordfish"]);
    let outside = cluster.data().join("outside");
    fs::create_dir(&outside).unwrap();
    let planting = format!(
        "task \"plant\" {{\ndriver = \"raw_exec\"\nlifecycle {{ hook = \"prestart\" }}\nlogs {{ disabled = true }}\n\
         resources {{ memory = 16 }}\nconfig {{\ncommand = \"/bin/ln\"\nargs = [\"-s\", {outside:?}, \"../alloc/link\"]\n}}\n}}"
    );
    let failures = [
        (job("key", &template("local/a", "{{ key `a` }}", "")), "it needs Consul"),
        (
            job("typo", &template("local/a", "{{ (nomadVar `db`).pass }}", "error_on_missing_key = true")),
            "no key \"pass\"",
        ),
        (job("env", &template("secrets/a", "{{ (nomadVar `db`).password }}", "env = true")), "line 1 of its output"),
        (job("up", &template("local/a", "{{ file `../../../../keyring` }}", "")), "it leads out"),
        (job("sibling", &template("../other/a", "a", "")), "it leads out"),
        (job("source", "template {\nsource = \"local/absent\"\ndestination = \"a\"\n}"), "can't read its source"),
        (job("link", &template("../alloc/link/a", "a", "")).in_group(&planting), "symbolic link"),
    ];
    for (job, said) in &failures {
        cluster.run(job).exited(1).said(said);
    }
    cluster.submit(&job("foreign", &template("local/a", "{{ nomadVar `db@other` }}", "")));
    until_event(&cluster, "foreign", "this task may not read");
    assert_eq!((fs::read_dir(outside).unwrap().count(), cluster.journal.all().len()), (0, 0));
    assert_eq!(files_holding(cluster.data(), "swordfish"), [""; 0]);
}

#[test]
fn no_event_or_check_repeats_what_a_template_supplied() {
    let cluster = cluster().start();
    cluster.cli().ok(&["var", "put", "db", "password=swordfish"]);
    let env = template("secrets/env", "VALUE={{ (nomadVar `db`).password }}", "env = true");
    let check = "service {\nname = \"app\"\ncheck {\ntype = \"script\"\ncommand = \"/bin/sh\"\n\
                 args = [\"-c\", \"echo refused $VALUE; exit 2\"]\ninterval = \"1s\"\ntimeout = \"1m\"\n}\n}";
    cluster.submit(&cluster.journal.service("app", "stay").in_task(&env).in_task(check));
    let wrong = format!(
        "task \"login\" {{\ndriver = \"raw_exec\"\nlifecycle {{ hook = \"prestart\" }}\nlogs {{ disabled = true }}\n\
         resources {{ memory = 16 }}\nconfig {{ command = \"login --with ${{VALUE}}\" }}\n{env}\n}}"
    );
    cluster.run(&cluster.journal.batch("wrong", "true").in_group(&wrong)).exited(1).said("login --with ${VALUE}");

    let [run] = cluster.journal.until_started("app");
    until("the check's output", || cluster.cli().ok(&["alloc", "checks", &run.alloc]).contains("refused ${VALUE}"));
    assert_eq!(files_holding(&cluster.data().join("state-1"), "swordfish"), [""; 0]);
}

#[test]
fn a_restart_writes_the_files_again_if_the_job_asks() {
    let cluster = cluster().start();
    let put = |item: &str| _ = cluster.cli().ok(&["var", "put", "-force", "app", item]);
    put("v=1");
    let once = template("secrets/env", "VALUE={{ (nomadVar `app`).v }}", "env = true\nonce = true");
    cluster.submit(&cluster.journal.service("app", WITNESS).restart(&["render_templates = true"]).in_task(&once));
    let [run] = cluster.journal.until_started("app");
    until_file(&cluster, &run, "local/seen", "start 1\n");
    put("v=2");
    cluster.cli().ok(&["alloc", "restart", &run.alloc]);
    until_file(&cluster, &run, "local/seen", "start 1\nstart 2\n");
}

#[test]
fn services_come_from_the_catalogue_without_consul() {
    let cluster = cluster().start();
    let data = r#"{{ range services }}{{ .Name }}{{ end }} {{ range service "main.db" }}{{ .Node }}{{ end }} {{ range nomadService "db" }}{{ .JobID }}{{ end }}"#;
    cluster.submit(&cluster.journal.service("app", WITNESS).in_task(&template(
        "local/a",
        data,
        "change_mode = \"noop\"",
    )));
    let [run] = cluster.journal.until_started("app");
    cluster
        .submit(&cluster.journal.service("store", "stay").in_group("service {\nname = \"db\"\ntags = [\"main\"]\n}"));
    until_file(&cluster, &run, "local/a", "db node-1 store\n");
    cluster.cli().ok(&["job", "stop", "store"]);
    until_file(&cluster, &run, "local/a", "  \n");
}

#[test]
fn keys_and_services_come_from_consul() {
    let Some(mut consul) = Consul::new() else { return };
    consul.start();
    let cluster = consul.serve(cluster()).start();
    let data = r#"{{ key "app/a b" }} {{ keyOrDefault "app/absent" "usual" }} {{ range ls "app" }}{{ .Key }},{{ end }}
{{ range service "main.db" }}{{ .Address }}:{{ .Port }} {{ .ServiceMeta.role }}{{ end }} {{ with node }}{{ .Node.Address }}{{ end }}"#;
    cluster.submit(&cluster.journal.service("app", WITNESS).in_task(&template(
        "local/a",
        data,
        "change_mode = \"noop\"",
    )));
    until_event(&cluster, "app", "Waiting for Consul key app/a b");
    consul.put("kv/app/a%20b", "one");
    let [run] = cluster.journal.until_started("app");
    until_file(&cluster, &run, "local/a", "one usual a b,\n 127.0.0.1\n");

    consul.put("kv/app/absent", "two");
    consul.put("agent/service/register", r#"{"Name": "db", "Tags": ["main"], "Port": 5, "Meta": {"role": "r"}}"#);
    until_file(&cluster, &run, "local/a", "one two a b,absent,\n127.0.0.1:5 r 127.0.0.1\n");
}

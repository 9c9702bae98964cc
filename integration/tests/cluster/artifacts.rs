//! Artifacts, from servers that each test runs on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use drover_integration::harness::{Cluster, Job, needs, text, until, until_equal};
use tempfile::TempDir;

use crate::cluster;

const PASSWORD: &str = "hunter2";
/// `me:hunter2`, as a server is sent it.
const LOGIN: &str = "authorization: basic bwu6ahvudgvymg==";

/// Gives each connection a thread, for as long as the tests run. It returns `HOST:PORT`.
fn listen(serve: impl Fn(TcpStream) + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(stream));
        }
    });
    address
}

/// Serves a directory. Below `/private` it wants the password, `/to/HOST/PATH` redirects, `/stall` sends half of the
/// file the first time that it is asked for, and `/endless` never ends.
struct Web {
    address: String,
    /// The head of each request, in lower case.
    heard: Arc<Mutex<Vec<String>>>,
}

impl Web {
    fn serving(root: &Path) -> Self {
        let (root, heard) = (root.to_owned(), Arc::<Mutex<Vec<String>>>::default());
        let log = heard.clone();
        let address = listen(move |mut stream| {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head = Vec::from_iter(lines).join("\n");
            let path = head.split([' ', '?']).nth(1).unwrap_or_default().to_owned();
            let head = head.to_lowercase();
            let is_new = !log.lock().unwrap().contains(&head);
            log.lock().unwrap().push(head.clone());
            let mut say = |status: &str, body: &[u8]| {
                stream.write_all(&[b"HTTP/1.1 ", status.as_bytes(), b"\r\nconnection: close\r\n\r\n", body].concat())
            };
            let file =
                fs::read(root.join(path.trim_start_matches("/private").trim_start_matches("/stall").trim_matches('/')));
            let _ = match (path.strip_prefix("/to/"), file) {
                (Some(next), _) => say(&format!("302 Found\r\nlocation: http://{next}"), b""),
                _ if path.starts_with("/private") && !head.contains(LOGIN) => {
                    say("401 No\r\nwww-authenticate: Basic", b"")
                }
                _ if path == "/endless" => say("200 OK", b"").and_then(|()| {
                    loop {
                        stream.write_all(&[0; 1 << 16])?;
                    }
                }),
                (_, Ok(body)) if path.starts_with("/stall") && is_new => {
                    say("200 OK", &body[..body.len() / 2]).and_then(|()| stream.peek(&mut [0]).map(drop))
                }
                (_, Ok(body)) => say("200 OK", &body),
                (_, Err(_)) => say("404 Not Found", b""),
            };
        });
        Self { address, heard }
    }

    fn requests(&self, path: &str) -> Vec<String> {
        self.heard.lock().unwrap().iter().filter(|head| head.starts_with(&format!("get {path}"))).cloned().collect()
    }
}

fn shell(dir: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(dir).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn with_artifact(job: Job, source: &str, lines: &[&str]) -> Job {
    job.in_task(&format!("artifact {{\nsource = \"{source}\"\n{}\n}}", lines.join("\n")))
}

/// Each as `TYPE: MESSAGE`.
fn events(cluster: &Cluster, job: &str) -> Vec<String> {
    let events = cluster.allocs(job)[0]["TaskStates"]["main"]["Events"].as_array().cloned().unwrap_or_default();
    events.iter().map(|event| format!("{}: {}", text(&event["Type"]), text(&event["DisplayMessage"]))).collect()
}

#[track_caller]
fn output(cluster: &Cluster, job: &str) -> String {
    let has_ended = || cluster.allocs(job).iter().any(|alloc| alloc["TaskStates"]["main"]["State"] == "dead");
    until("the job to end", has_ended);
    let runs = cluster.journal.runs(job);
    assert!(!runs.is_empty(), "{:#?}", events(cluster, job));
    cluster.cli().ok(&["alloc", "logs", &runs[0].alloc])
}

#[track_caller]
fn assert_fails(cluster: &Cluster, job: &str, why: &str) {
    cluster.until_statuses(job, &["failed"]);
    let events = events(cluster, job);
    let tells = |event: &String| event.starts_with("Failed Artifact Download: ") && event.contains(why);
    assert!(events.iter().any(tells) && cluster.journal.runs(job).is_empty(), "{events:#?}");
    let log = fs::read_to_string(cluster.data().join("logs/node-1.log")).unwrap();
    assert!(!(events.concat() + &log).contains(PASSWORD), "{events:#?}");
}

#[test]
fn downloads_are_checked_unpacked_and_fetched_once() {
    let files = TempDir::new().unwrap();
    let sum = shell(
        files.path(),
        "mkdir app; echo fresh >app/motd; tar czf app-7.tgz app; printf '#!/bin/sh\\necho ran' >tool
         sha256sum app-7.tgz tool >sums; cut -c-64 sums | head -1",
    );
    let (web, mirror) = (Web::serving(files.path()), Web::serving(files.path()));
    let (at, me) = (&web.address, format!("http://me:{PASSWORD}@{}", web.address));
    let cluster = cluster().client_flag("artifact-max-size=1").start();

    let script = "cat local/app/motd; ../alloc/bin/renamed; ls local/packed; echo changed >local/app/motd; exit 1";
    let job = cluster.journal.batch("good", script).in_task("meta { release = 7 }");
    let job = job.restart(&["attempts = 1", "delay = \"10ms\"", "mode = \"fail\""]);
    let checksum = format!("options {{ checksum = \"sha256:{sum}\" }}");
    let job = with_artifact(job, &format!("{me}/to/{at}/private/app-${{NOMAD_META_release}}.tgz"), &[&checksum]);
    let as_file = [
        "mode = \"file\"",
        "destination = \"${NOMAD_ALLOC_DIR}/bin/renamed\"",
        "headers { X-Key = \"${node.datacenter}\" }",
    ];
    let job = with_artifact(job, &format!("{me}/to/{}/tool?checksum=file:http://{at}/sums", mirror.address), &as_file);
    cluster.submit(&with_artifact(
        job,
        &format!("http://{at}/app-7.tgz?archive=false"),
        &["destination = \"local/packed\""],
    ));

    let failures = [
        ("tampered", format!("{me}/app-7.tgz?checksum=sha256:{}", "0".repeat(64)), format!("checksum is {sum}")),
        ("absent", format!("{me}/absent?token={PASSWORD}"), format!("http://{at}/absent: the server answered 404")),
        ("endless", format!("{me}/endless"), "--artifact-max-size of 1 MiB".into()),
        ("circular", format!("{me}{}/tool", format!("/to/{at}").repeat(11)), "redirected more than 10 times".into()),
        ("corrupt", format!("{me}/tool?archive=zip"), "can't unpack it".into()),
    ];
    for (id, source, _) in &failures {
        cluster.submit(&with_artifact(cluster.journal.batch(id, ""), source, &[]));
    }

    assert_eq!(output(&cluster, "good"), "fresh\nran\napp-7.tgz\nchanged\nran\napp-7.tgz\n");
    assert_eq!(events(&cluster, "good").iter().filter(|event| event.starts_with("Downloading Artifacts")).count(), 1);
    let (asked, passed_on) =
        (web.requests(&format!("/to/{}", mirror.address)).concat(), mirror.requests("/tool").concat());
    assert!(asked.contains("x-key: dc1") && asked.contains(LOGIN), "{asked}");
    assert!(!passed_on.contains("x-key") && !passed_on.contains("authorization"), "{passed_on}");
    failures.iter().for_each(|(id, _, why)| assert_fails(&cluster, id, why));

    // A download that is cut off by a crash is begun again, and one that had finished is not.
    let job =
        with_artifact(cluster.journal.batch("crash", "cat local/app/motd"), &format!("http://{at}/sums?first"), &[]);
    cluster.submit(&with_artifact(job, &format!("http://{at}/stall/app-7.tgz"), &[]));
    until_equal("the download to begin", || web.requests("/stall/app").len(), 1);
    cluster.kill("node-1");
    assert_eq!(output(&cluster, "crash"), "fresh\n");
    assert_eq!((web.requests("/sums?first").len(), web.requests("/stall/app").len()), (1, 2));

    cluster.submit(&with_artifact(cluster.journal.batch("stopped", ""), &format!("http://{at}/stall/tool"), &[]));
    until_equal("the download to begin", || web.requests("/stall/tool").len(), 1);
    cluster.cli().ok(&["job", "stop", "stopped"]);
    cluster.until_statuses("stopped", &["complete"]);
}

#[test]
fn a_download_that_takes_too_long_fails() {
    let files = TempDir::new().unwrap();
    fs::write(files.path().join("slow"), "halves").unwrap();
    let (web, cluster) = (Web::serving(files.path()), cluster().client_flag("artifact-timeout=100ms").start());
    let job = with_artifact(cluster.journal.service("slow", ""), &format!("http://{}/stall/slow", web.address), &[]);
    cluster.run(&job).exited(1).said("can't fetch http://127.0.0.1");
    assert_fails(&cluster, "slow", "--artifact-timeout of 100ms");
}

#[test]
fn repositories_are_cloned_at_a_ref() {
    let Some(git) = needs::program("git") else { return };
    let files = TempDir::new().unwrap();
    let first = shell(
        files.path(),
        "git init -q -b trunk work; cd work; mkdir sub
         commit() { echo $1 >sub/version; git add .; git -c user.name=t -c user.email=t@localhost commit -qm $1; }
         commit one; commit two; git tag v2; commit three
         git checkout -qb leaky; ln -s /etc/hosts out; commit leaky; git checkout -q trunk
         git clone -q --bare . ../app.git; git -C ../app.git update-server-info; git rev-parse --short trunk~2",
    );
    let (web, root) = (Web::serving(files.path()), files.path().to_owned());
    let daemon = listen(move |stream| {
        let mut command = Command::new(&git);
        command.args(["daemon", "--inetd", "--export-all", &format!("--base-path={}", root.display())]);
        command.stdin(OwnedFd::from(stream.try_clone().unwrap())).stdout(OwnedFd::from(stream)).status().unwrap();
    });
    let (cluster, repository) = (cluster().start(), format!("git::git://{daemon}/app.git"));
    let private = |password: &str| format!("git::http://me:{password}@{}/private/app.git", web.address);

    let script = format!(
        "cd local; cat version tag/sub/version tag/.git/shallow http/sub/version | cut -c-5 | sed 3s/.*/shallow/
         grep -rl {PASSWORD} ."
    );
    let job = with_artifact(cluster.journal.batch("good", &script), &format!("{repository}//sub?ref={first}"), &[]);
    let job =
        with_artifact(job, &repository, &["destination = \"local/tag\"", "options {\nref = \"v2\"\ndepth = 1\n}"]);
    cluster.submit(&with_artifact(job, &private(PASSWORD), &["destination = \"local/http\""]));
    let failures = [
        ("no-ref", format!("{repository}?ref=v9"), "v9"),
        ("leaky", format!("{repository}?ref=leaky"), "the link \"out\""),
        ("refused", private(&format!("{PASSWORD}x")), "Authentication failed"),
    ];
    for (id, source, _) in &failures {
        cluster.submit(&with_artifact(cluster.journal.batch(id, ""), source, &[]));
    }
    assert_eq!(output(&cluster, "good"), "one\ntwo\nshallow\nthree\n");
    failures.iter().for_each(|(id, _, why)| assert_fails(&cluster, id, why));
}

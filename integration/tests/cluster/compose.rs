//! docker-compose.yml as it is, on images that stand in for the public ones.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use drover_integration::harness::docker::{Image, docker};
use drover_integration::harness::{Api, Port, needs, text, until_equal, until_some};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::drover;

/// Cargo runs a test in its package's directory.
const REPOSITORY: &str = "..";
/// Prometheus's jobs, and how many of each the test runs.
const SERVICES: [(&str, usize); 6] =
    [("broker", 2), ("client", 2), ("gateway", 1), ("history", 1), ("scheduler", 3), ("state", 3)];

/// A project of the test's own. Its containers, networks, volumes and images go with this value.
struct Project {
    name: String,
    program: PathBuf,
    docker_root: String,
    /// Each image's name, by the variable that selects it.
    images: BTreeMap<String, String>,
    gateway: Port,
    prometheus: Port,
    scratch: TempDir,
}

impl Project {
    fn new() -> Option<Self> {
        let program = needs::program("docker-compose")?;
        for copied in ["prometheus", "redis-server", "strip"] {
            needs::program(copied)?;
        }
        needs::met(Path::new("/usr/lib/postgresql").exists(), "Debian's postgresql").then_some(())?;

        let scratch = TempDir::with_prefix("drovertest").unwrap();
        let name = scratch.path().file_name().unwrap().to_string_lossy().to_lowercase();
        // Their registry is on loopback, so not even a mistake can pull them from elsewhere.
        let prefix = format!("127.0.0.1:1/{name}");
        let image = |of: &str| (format!("{}_IMAGE", of.to_uppercase()), format!("{prefix}-{of}:1"));
        let images = ["drover", "postgres", "redis", "prometheus"].map(image).into();
        let docker_root = docker(&["info", "--format", "{{.DockerRootDir}}"]);
        let (gateway, prometheus) = (Port::claim(), Port::claim());
        let project = Self { name, program, docker_root, images, gateway, prometheus, scratch };

        project.share_the_cores();

        let mut build = Command::new(Path::new(REPOSITORY).join("deploy/compose/stand-ins"));
        let built = succeeded(build.arg(drover().command(&[]).get_program()).arg(&prefix));
        for (variable, image) in &project.images {
            assert!(built.contains(&format!("{variable}={image}")), "{built}");
        }
        Some(project)
    }

    /// Without systemd, the engine puts all containers in one cgroup, which together gets as much time as one thread of
    /// another test. A replica then can't finish a handshake. This gives each container that much.
    fn share_the_cores(&self) {
        let is_shared = docker(&["info", "--format", "{{.CgroupDriver}}"]) == "cgroupfs";
        let addition = if is_shared { json!({ "cgroup_parent": "/" }) } else { json!({}) };
        let write = |names: &str| {
            let services = Value::from_iter(names.lines().map(|name| (name, addition.clone())));
            fs::write(self.additions(), json!({ "services": services }).to_string()).unwrap();
        };
        // Compose needs the file to list the services, and takes no empty one.
        write("init");
        write(&self.run("--profile tools config --services"));
    }

    fn additions(&self) -> PathBuf {
        self.scratch.path().join("additions.yml")
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(REPOSITORY).args(["--file", "docker-compose.yml", "--file"]).arg(self.additions());
        command.args(line.split(' '));
        command.env("COMPOSE_PROJECT_NAME", &self.name).env("COMPOSE_HTTP_TIMEOUT", "300").envs(&self.images);
        command.env("DOCKER_ROOT", &self.docker_root).env("NODE_RAW_EXEC", "true");
        command.env("GATEWAY_PORT", self.gateway.number.to_string());
        command.env("PROMETHEUS_PORT", self.prometheus.number.to_string());
        command
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        succeeded(&mut self.command(line))
    }

    /// One line for each running container that passes the filter.
    fn containers(&self, filter: &str, format: &str) -> Vec<String> {
        let own = format!("label=com.docker.compose.project={}", self.name);
        docker(&["ps", "--filter", &own, "--filter", filter, "--format", format]).lines().map(str::to_owned).collect()
    }

    fn container(&self, service: &str) -> String {
        self.containers(&format!("label=com.docker.compose.service={service}"), "{{.ID}}").remove(0)
    }

    fn up(&self) {
        let up = self.command("up --detach --no-build --scale scheduler=3").output().unwrap();
        let said = String::from_utf8_lossy(&up.stderr);
        assert!(up.status.success(), "{}\n{said}", self.run("logs --no-color --tail 5 init bootstrap"));
        // Drover's, then Postgres, Redis and Prometheus.
        let all = SERVICES.iter().map(|(_, count)| count).sum::<usize>() + 3;
        until_equal("every container to be healthy", || self.containers("health=healthy", "{{.ID}}").len(), all);
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Ok(logs) = self.command("logs --no-color --tail 15").output()
        {
            eprintln!("{}", String::from_utf8_lossy(&logs.stdout));
        }
        // The nodes need a moment to remove their tasks' containers.
        let _ = self.command("stop node-1 node-2").output();
        let _ = self.command("down --volumes --remove-orphans --timeout 0").output();
        let _ = Command::new("docker").args(["rmi", "--force"]).args(self.images.values()).output();
    }
}

#[track_caller]
fn succeeded(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
    assert!(status.success(), "{command:?}:\n{stdout}{stderr}");
    stdout.trim().to_owned()
}

#[test]
fn the_cluster_runs_jobs_through_the_loss_of_its_leader() {
    let Some(busybox) = Image::build() else { return };
    let Some(project) = Project::new() else { return };
    project.up();

    let published = project.containers("status=running", "{{.Ports}}").join(", ");
    let mut published: Vec<_> = published.split(", ").filter_map(|port| Some(port.split_once("->")?.0)).collect();
    let mut expected = [&project.gateway, &project.prometheus].map(|port| format!("127.0.0.1:{}", port.number));
    published.sort_unstable();
    expected.sort_unstable();
    assert_eq!(published, expected);
    assert_eq!(docker(&["exec", &project.container("node-1"), "ls", "/keys"]), "ca.pem\njoin-token");

    // The operator takes the authority and the token out, as docs/deploy.md says.
    let ca = project.scratch.path().join("ca.pem");
    fs::write(&ca, project.run("run --rm -T --entrypoint cat cli /keys/ca.pem")).unwrap();
    let token = project.run("run --rm -T --entrypoint cat cli /keys/token");
    let api = Api::new(&format!("127.0.0.1:{}", project.gateway.number)).trusting(ca.clone());
    assert_eq!(api.send("GET", "/v1/jobs", "").status, 403);
    let api = api.bearing(Some(&token));
    let cli = drover().env("DROVER_ADDR", api.url()).env("DROVER_CACERT", ca.display()).env("DROVER_TOKEN", &token);
    cli.ok(&["var", "put", "greeting", "text=hello"]);

    let statuses = |job: &str| {
        Vec::from_iter(api.list(&format!("/v1/job/{job}/allocations")).iter().map(|alloc| text(&alloc["ClientStatus"])))
    };
    project.run(&format!("run --rm -T cli job run -detach -var image={} deploy/compose/web.nomad.hcl", busybox.name));
    until_equal("the containers to run", || statuses("web"), ["running", "running"]);
    let mut pages = Vec::new();
    for instance in until_some("both instances", || Some(api.list("/v1/service/web")).filter(|all| all.len() == 2)) {
        let server = Api::new(&format!("{}:{}", text(&instance["Address"]), instance["Port"]));
        pages.push(until_some("a page", || server.try_send("GET", "/", "").ok()).body);
    }
    pages.sort();
    assert_eq!(pages, ["Hello from node-1\n", "Hello from node-2\n"]);

    let leader = until_some("a leader", || {
        let configuration = api.get("/v1/operator/raft/configuration");
        let leader = configuration["Servers"].as_array()?.iter().find(|server| server["Leader"] == true)?;
        Some(text(&leader["Node"]).split('.').next()?.to_owned())
    });
    docker(&["kill", &project.container(&leader)]);
    cli.ok(&["job", "run", "-detach", &format!("{REPOSITORY}/examples/hello.nomad.hcl")]);
    until_equal("the job to finish", || statuses("hello"), ["complete"; 3]);
    let output = cli.ok(&["alloc", "logs", "-job", "hello"]);
    assert!(output.starts_with("Hello, world"), "{output}");
    let postgres = project.container("postgres");
    let sql = "SELECT outcome FROM jobs WHERE job_id = 'hello'";
    let outcomes =
        || docker(&["exec", &postgres, "psql", "--username=drover", "--no-align", "--tuples-only", "-c", sql]);
    until_equal("the job to be in Postgres", outcomes, "succeeded");

    // A second `up` brings the replica back, and keeps the keys.
    project.up();
    assert_eq!(cli.ok(&["var", "get", "-item", "text", "greeting"]).trim(), "hello");
    let prometheus = Api::new(&format!("127.0.0.1:{}", project.prometheus.number));
    for (job, count) in SERVICES {
        let up = || {
            let answer = prometheus.get(&format!("/api/v1/query?query=up%7Bjob=%22{job}%22%7D"));
            answer["data"]["result"].as_array().unwrap().iter().map(|up| text(&up["value"][1])).collect::<Vec<_>>()
        };
        until_equal(&format!("Prometheus to find every {job} up"), up, vec!["1"; count]);
    }
    assert!(!project.run("logs --no-color").contains(&token), "the management token is in a log");

    let tasks =
        || docker(&["ps", "--all", "--quiet", "--filter", &format!("ancestor={}", busybox.name)]).lines().count();
    assert_eq!(tasks(), 2);
    project.run("stop node-1 node-2");
    assert_eq!(tasks(), 0, "a node that is stopped leaves no container");
}

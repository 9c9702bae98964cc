"""Clusters worth looking at, and the address of every page of one."""

from cluster import QUICK_UPDATE, STAY, Cluster, job, until

REQUESTS = 'i=0; while :; do i=$((i+1)); echo "GET /orders/$i 200 $((i * 7 % 40))ms"; sleep 1; done'
CANARY_UPDATE = 'update {\n min_healthy_time = "100ms"\n max_parallel = 10\n canary = 1\n}'
BATCH = 'type = "batch"'
NO_RETRY = "restart { attempts = 0 }\nreschedule { attempts = 0 }"


def service(name: str, check: str = "echo ok") -> str:
    return f"""service {{
      name = "{name}"
      tags = ["http", "internal"]
      check {{
        name     = "ready"
        type     = "script"
        command  = "/bin/sh"
        args     = ["-c", "{check}"]
        interval = "10s"
        timeout  = "10s"
      }}
    }}"""


def web(release: str, head: str = QUICK_UPDATE) -> str:
    task = f'env {{ RELEASE = "{release}" }}\n{service("web")}'
    return job("web", REQUESTS, count=3, cpu=500, memory=512, head=head, task=task)


def make_busy(cluster: Cluster) -> None:
    cluster.cli("namespace", "apply", "data")
    cluster.cli("var", "put", "nomad/jobs/web", "password=correct horse", "user=web")
    cluster.submit(job("api", count=2, cpu=900, memory=768, task=service("api")))
    cluster.submit(job("postgres", cpu=1200, memory=2048, head=f'namespace = "data"\n{QUICK_UPDATE}'))
    cluster.submit(job("log-shipper", cpu=200, memory=128, head='type = "system"'))
    cluster.submit(job("report", "echo done", head=f'{BATCH}\nperiodic {{ cron = "0 3 * * *" }}'))
    resize = f'{BATCH}\nparameterized {{ meta_required = ["seconds"] }}'
    cluster.submit(job("resize", "sleep $NOMAD_META_seconds", head=resize, group=NO_RETRY))
    for seconds in ["0.2", "1", "0.5", "never", "1.5", "0.7"]:
        cluster.cli("job", "dispatch", "-detach", "-meta", f"seconds={seconds}", "resize")
    cluster.run(web("1.4.0"))
    cluster.run(web("1.5.0"))


def make_trouble(cluster: Cluster) -> None:
    retries = """restart {
      attempts = 1
      delay    = "1s"
      mode     = "fail"
    }
    reschedule {
      attempts       = 1
      interval       = "1h"
      delay          = "5s"
      delay_function = "constant"
      unlimited      = false
    }"""
    cluster.submit(job("billing", "echo 'config: no such key db_url' >&2; sleep 1; exit 7", group=retries))
    cluster.submit(job("search", count=2, cpu=1000, memory=9000))
    cluster.submit(job("cache", STAY, memory=256, task=service("cache", "echo connection refused; exit 2")))


def running(cluster: Cluster, job_id: str) -> dict[str, str]:
    """One of its allocations, once there is one that runs."""
    found: list[dict[str, str]] = []

    def has_one() -> bool:
        found.extend(it for it in cluster.json("job", "allocs", job_id) if it["reason"] == "running")
        return bool(found)

    until(f"{job_id} to run", has_one)
    return found[0]


def pages(cluster: Cluster) -> dict[str, str]:
    """By a name for each. In a cluster that lacks a thing, its page says so."""
    allocation = running(cluster, "web")["id"] if "web" in cluster.cli("job", "status") else "0badf00d"
    return {
        "overview": "",
        "jobs": "/jobs",
        "job": "/jobs/web@default",
        "job-versions": "/jobs/web@default/versions",
        "job-definition": "/jobs/web@default/definition",
        "job-failing": "/jobs/billing@default",
        "job-unplaced": "/jobs/search@default",
        "job-unhealthy": "/jobs/cache@default",
        "job-system": "/jobs/log-shipper@default",
        "job-parameterized": "/jobs/resize@default",
        "job-periodic": "/jobs/report@default",
        "run": "/run",
        "allocation": f"/allocations/{allocation}",
        "logs": f"/allocations/{allocation}/logs",
        "files": f"/allocations/{allocation}/files?path=alloc/logs",
        "nodes": "/nodes",
        "node": "/nodes/node-1",
        "services": "/services",
        "service": "/services/web@default",
        "variables": "/variables",
        "variable": "/variables/nomad%2Fjobs%2Fweb@default",
        "history": "/history",
        "history-allocations": "/history/allocations",
        "audit": "/history/audit",
    }

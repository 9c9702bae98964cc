"""One `drover dev`, and jobs for it."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

BINARY = os.environ.get("DROVER_TEST_BINARY") or Path(__file__).parents[2] / "target/debug/drover"
# In seconds. Only a fault gets this far, however busy the machine is.
PATIENCE = 60
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("DROVER_", "NOMAD_"))}


def until(what: str, holds: Callable[[], object], patience: int = PATIENCE) -> None:
    deadline = time.monotonic() + patience
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


class Cluster:
    def __init__(self, url: str, data: Path) -> None:
        self.url, self.data = url, data
        self.token = (data / "acl-token").read_text().strip() if (data / "acl-token").exists() else ""
        self.environment = {**ENVIRONMENT, "DROVER_ADDR": url, "DROVER_TOKEN": self.token}

    def cli(self, *words: str, text: str = "") -> str:
        done = subprocess.run(
            [BINARY, *words], input=text, env=self.environment, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, f"drover {' '.join(words)}: {done.stdout}{done.stderr}"
        return done.stdout

    def submit(self, text: str) -> None:
        self.cli("job", "run", "-detach", "-", text=text)

    def run(self, text: str) -> None:
        """Returns once the job runs, has finished or awaits promotion."""
        self.cli("job", "run", "-", text=text)

    def json(self, *words: str) -> Any:  # noqa: ANN401
        return json.loads(self.cli(*words, "-json"))

    def signal(self, process: str, number: signal.Signals) -> None:
        os.kill(int((self.data / f"run/{process}.pid").read_text()), number)

    @contextmanager
    def frozen(self, *processes: str) -> Iterator[None]:
        for process in processes:
            self.signal(process, signal.SIGSTOP)
        try:
            yield
        finally:
            for process in processes:
                self.signal(process, signal.SIGCONT)


@contextmanager
def claim_ports() -> Iterator[int]:
    """A block of ports, held as harness/ports.rs holds one: by the UDP port of its first number."""
    with socket.socket(type=socket.SOCK_DGRAM) as lock:

        def claim() -> bool:
            for first in range(10_000, 14_000, 500):
                with suppress(OSError):
                    lock.bind(("127.0.0.1", first))
                    return True
            return False

        until("a block of ports", claim, patience=600)
        yield lock.getsockname()[1]


@contextmanager
def start(*flags: str) -> Iterator[Cluster]:
    with claim_ports() as port, tempfile.TemporaryDirectory(prefix="drover-test-") as scratch:
        data, log = Path(scratch, "data"), Path(scratch, "output")
        with log.open("w") as output:
            words = [f"--port={port}", f"--data-dir={data}", "--node-cpu=4000", "--node-memory=4096", *flags]
            environment = {**ENVIRONMENT, "DROVER_COLLECT_BELOW_DISK": "0"}
            dev = subprocess.Popen([BINARY, "dev", *words], stdout=output, stderr=output, env=environment)
        try:
            url = f"http://127.0.0.1:{port}"
            until("the UI's address", lambda: f"{url}/ui" in log.read_text() or dev.poll() is not None)
            assert dev.poll() is None, log.read_text()
            yield Cluster(url, data)
        finally:
            dev.terminate()
            dev.wait(PATIENCE)


STAY = "exec sleep 3600"
QUICK_UPDATE = 'update {\n min_healthy_time = "100ms"\n max_parallel = 10\n}'


def job(
    name: str,
    script: str = STAY,
    *,
    count: int = 1,
    cpu: int = 100,
    memory: int = 64,
    head: str = QUICK_UPDATE,
    group: str = "",
    task: str = "",
) -> str:
    """`head`, `group` and `task` are more lines for those blocks."""
    return f"""job {json.dumps(name)} {{
  {head}
  group "app" {{
    count = {count}
    {group}
    task "main" {{
      driver      = "raw_exec"
      kill_signal = "SIGTERM"
      config {{
        command = "/bin/sh"
        args    = ["-c", {json.dumps(script)}]
      }}
      resources {{
        cpu    = {cpu}
        memory = {memory}
      }}
      {task}
    }}
  }}
}}
"""

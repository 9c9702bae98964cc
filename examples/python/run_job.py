"""Submits a batch job, watches it until it ends, and prints what its tasks wrote. docs/api.md says how to run it."""

import argparse
import os
import sys
import uuid
from pathlib import Path

import grpc

from drover.v1.allocation_pb2 import Allocation, StreamLogsRequest
from drover.v1.allocation_pb2_grpc import AllocationServiceStub
from drover.v1.job_pb2 import Job, JobChange, JobSource, JobState, SourceFile
from drover.v1.job_service_pb2 import RunJobRequest, WatchJobRequest
from drover.v1.job_service_pb2_grpc import JobServiceStub

UNDER_WAY = {JobState.JOB_STATE_WAITING, JobState.JOB_STATE_RUNNING, JobState.JOB_STATE_STOPPING}


def setting(name: str) -> str:
    """A variable as the `drover` command reads it, or an empty string."""
    return os.environ.get(f"DROVER_{name}") or os.environ.get(f"NOMAD_{name}", "")


def connect() -> grpc.Channel:
    scheme, _, target = (setting("ADDR") or "127.0.0.1:4646").rstrip("/").rpartition("://")
    if scheme in ("", "http"):
        return grpc.insecure_channel(target)
    authority = Path(setting("CACERT")).read_bytes() if setting("CACERT") else None
    name = setting("TLS_SERVER_NAME")
    options = [("grpc.ssl_target_name_override", name)] if name else []
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(authority), options)


class Drover:
    def __init__(self, channel: grpc.Channel) -> None:
        self.jobs = JobServiceStub(channel)
        self.allocations = AllocationServiceStub(channel)
        token = setting("TOKEN").strip()
        self.metadata = (("authorization", f"Bearer {token}"),) if token else ()

    def submit(self, file: Path, variables: dict[str, str]) -> JobChange:
        source = JobSource(file=SourceFile(name=file.name, text=file.read_bytes()), variables=variables)
        # After a timeout, this same request could be sent again and would take effect once.
        request = RunJobRequest(source=source, namespace=setting("NAMESPACE"), request_id=str(uuid.uuid4()))
        response = self.jobs.RunJob(request, metadata=self.metadata, timeout=30)
        for warning in response.warnings:
            print(f"warning: {warning.message}", file=sys.stderr)
        return response.change

    def watch(self, change: JobChange) -> tuple[Job, list[Allocation]]:
        """Returns the job once it has ended, with the allocations of the version that was submitted."""
        request = WatchJobRequest(namespace=change.namespace, job_id=change.job_id)
        allocations: dict[str, Allocation] = {}
        reason = ""
        for update in self.jobs.WatchJob(request, metadata=self.metadata):
            allocations.update({it.id: it for it in update.allocations if it.job_version == change.version})
            for removed in update.removed_ids:
                allocations.pop(removed, None)
            # An update may take several messages, and only its last has the job.
            if not update.HasField("job"):
                continue
            if update.job.reason != reason:
                reason = update.job.reason
                print(f"{change.job_id}: {reason}", file=sys.stderr)
            if update.job.state not in UNDER_WAY:
                return update.job, sorted(allocations.values(), key=lambda it: (it.group, it.index))
        raise ConnectionError("the watch ended before the job did")

    def print_logs(self, allocation: Allocation) -> None:
        for task in allocation.tasks:
            if not task.HasField("start_time"):
                continue
            for stderr, output in ((False, sys.stdout.buffer), (True, sys.stderr.buffer)):
                request = StreamLogsRequest(allocation_id=allocation.id, task=task.name, stderr=stderr)
                # A part may end in the middle of a character, so it stays bytes.
                output.writelines(part.data for part in self.allocations.StreamLogs(request, metadata=self.metadata))
                output.flush()


def variable(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a job, as HCL or Nomad's JSON")
    parser.add_argument("variables", type=variable, nargs="*", metavar="NAME=VALUE", help="the job's HCL variables")
    arguments = parser.parse_args()
    with connect() as channel:
        drover = Drover(channel)
        job, allocations = drover.watch(drover.submit(arguments.file, dict(arguments.variables)))
        for allocation in allocations:
            drover.print_logs(allocation)
    return 0 if job.state == JobState.JOB_STATE_SUCCEEDED else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except grpc.RpcError as error:
        sys.exit(f"{error.code().name}: {error.details()}")
    except OSError as error:
        sys.exit(str(error))

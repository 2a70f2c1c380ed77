"""Submits a job and follows it, with no ctl. First, from the checkout's root:

pip install grpcio-tools pyyaml
python -m grpc_tools.protoc -I. --python_out=examples/client --grpc_python_out=examples/client \\
    proto/*.proto
python examples/client/client.py 'echo hello from rank $RANK'
"""

import base64
import os
import ssl
import sys
import uuid
from pathlib import Path

import grpc
import yaml

from proto import api_pb2, api_pb2_grpc, job_pb2  # type: ignore[attr-defined]


def connect() -> api_pb2_grpc.ControlStub:
    path = os.environ.get("MUSTER_CONFIG", Path.home() / ".config/muster/config.yaml")
    config = yaml.safe_load(Path(path).read_text())
    _, certificate, secret = config["token"].split(".")
    authority = ssl.DER_cert_to_PEM_cert(base64.urlsafe_b64decode(certificate + "=="))
    credentials = grpc.composite_channel_credentials(
        grpc.ssl_channel_credentials(authority.encode()), grpc.access_token_call_credentials(secret)
    )
    options = [
        ("grpc.ssl_target_name_override", "muster-controller"),
        ("grpc.enable_http_proxy", 0),
    ]
    return api_pb2_grpc.ControlStub(grpc.secure_channel(config["controller"], credentials, options))


def main(command: str) -> int:
    control = connect()
    spec = job_pb2.JobSpec(
        name="from-python",
        command={"shell": command.encode()},
        gpus={"count": 0},
        ranks_per_host=2,
        workdir=os.getcwdb(),
    )
    # With the same request id, this may safely be sent again.
    job = control.Submit(api_pb2.SubmitRequest(spec=spec, request_id=uuid.uuid4().hex))
    watch = control.WatchJob(api_pb2.JobRef(id=job.id))
    status = next(s for s in watch if s.state != job_pb2.JobStatus.QUEUED)
    if status.attempt > 0:
        logs = api_pb2.ReadLogsRequest(
            job_id=job.id, attempt=status.attempt, sources=range(status.rank_count), follow=True
        )
        for reply in control.ReadLogs(logs):
            sys.stdout.buffer.writelines(chunk.data for chunk in reply.chunks)
            sys.stdout.flush()
    status = [status, *watch][-1]
    print(job_pb2.JobStatus.State.Name(status.state), status.cause.message, file=sys.stderr)
    return int(status.exit_code)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))

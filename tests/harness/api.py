"""The controller's API as another program would use it, for requests that ctl never makes."""

import base64
import contextlib
import functools
import ssl
import sys

import grpc
import yaml

from harness.ctl import ROOT


@functools.cache
def modules():
    """Returns the messages and the services of api.proto."""
    sys.path.append(str(ROOT))
    return grpc.protos_and_services("proto/api.proto")


@contextlib.contextmanager
def connect(cluster):
    config = yaml.safe_load(cluster.config.read_text())
    _, certificate, secret = config["token"].split(".")
    authority = ssl.DER_cert_to_PEM_cert(base64.urlsafe_b64decode(certificate + "=="))
    credentials = grpc.composite_channel_credentials(
        grpc.ssl_channel_credentials(authority.encode()), grpc.access_token_call_credentials(secret)
    )
    options = [
        ("grpc.ssl_target_name_override", "muster-controller"),
        ("grpc.enable_http_proxy", 0),
        ("grpc.max_receive_message_length", -1),
    ]
    with grpc.secure_channel(config["controller"], credentials, options) as channel:
        yield modules()[1].ControlStub(channel)

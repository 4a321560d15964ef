"""Real PostgreSQL, PgBouncer and S3 servers for tests, on loopback and with dummy credentials."""

import logging
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

USER = "risk_analyst"
PASSWORD = "made-up-s3cret"
_STARTUP_TIMEOUT_SECONDS = 30


def _find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _create_server_directory():
    """Yield a temporary directory and the user to run as. Neither server runs as root, so root uses `postgres`."""
    system_user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:
        if system_user:
            shutil.chown(directory, system_user)
        yield Path(directory), system_user


@contextmanager
def start_postgres():
    """Yield the URI of a new PostgreSQL server."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    assert initdb, "PostgreSQL is not installed. `make test` installs it."
    bin_directory, port = Path(initdb).resolve().parent, _find_free_port()
    with _create_server_directory() as (directory, system_user):
        (directory / "password").write_text(PASSWORD)

        def run_tool(tool, *arguments):
            command = [bin_directory / tool, "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=system_user, stdout=subprocess.DEVNULL, check=True)

        run_tool(
            "initdb", "-U", USER, "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale", "-EUTF8"
        )
        options = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        run_tool("pg_ctl", "-o", options, "-l", "log", "--wait", "start")
        try:
            yield f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run_tool("pg_ctl", "-m", "immediate", "stop")


@contextmanager
def start_pgbouncer(postgres_uri):
    """Yield the URI of a PgBouncer in transaction mode, whose clients share one connection to `postgres_uri`."""
    executable = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    assert executable, "PgBouncer is not installed. `make test` installs it."
    port = _find_free_port()
    with _create_server_directory() as (directory, system_user):
        (directory / "users.txt").write_text(f'"{USER}" "{PASSWORD}"\n')
        (directory / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={urlsplit(postgres_uri).port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users.txt\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        with subprocess.Popen([executable, "--quiet", "pgbouncer.ini"], cwd=directory, user=system_user) as process:
            try:
                _wait_until_listening(port)
                yield f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres"
            finally:
                process.kill()


def _wait_until_listening(port):
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    while True:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert time.monotonic() < deadline, f"Nothing listens on port {port}."
        time.sleep(0.02)


@contextmanager
def isolate_aws_environment(endpoint_url):
    """Hide this machine's AWS settings, disable the instance-metadata lookup, and default to `endpoint_url`."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": endpoint_url,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
    }
    with mock.patch.dict(os.environ, environment, clear=True):
        yield


@contextmanager
def start_s3():
    """Yield a boto3 client of a new server that has the bucket `scores`, and the `storage_options` for that server."""
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint_url = "http://{}:{}".format(*server.get_host_and_port())
        keys = {"aws_access_key_id": "made-up-key", "aws_secret_access_key": PASSWORD}
        with isolate_aws_environment(endpoint_url):
            client = boto3.Session().client("s3", endpoint_url=endpoint_url, region_name="us-east-1", **keys)
            client.create_bucket(Bucket="scores")
            yield client, keys | {"aws_endpoint_url": endpoint_url, "aws_region": "us-east-1", "aws_allow_http": "true"}
    finally:
        server.stop()

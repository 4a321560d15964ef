import json
import signal
import subprocess
import sys
import time

import pytest

from tests import servers
from tests.readers.support import make_query_source, start_silent_server


@pytest.mark.parametrize("service", ["postgresql", "s3"])
def test_sigterm_ends_a_run_that_waits_for_a_silent_server(write_file, tmp_path, service):
    with start_silent_server() as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        options = {"aws_endpoint_url": f"http://{address}", "aws_access_key_id": "key", "aws_secret_access_key": "x"}
        sources = {
            "postgresql": make_query_source(f"postgresql://me:x@{address}/db", "select 1"),
            "s3": {"path": "s3://scores/a.csv", "storage_options": options},
        }
        config = {"datasets": {"d": sources[service]}, "columns": {"label": "y", "score": "p"}}
        file = write_file(json.dumps(config | {"policy": {"positive_class": 1}}), "config.yaml")
        command = [sys.executable, "-m", "rocreport", "validate", file]
        with servers.isolate_aws_environment(f"http://{address}"):
            process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
        try:
            listener.settimeout(120)
            with listener.accept()[0] as connection:
                assert connection.recv(1)
                time.sleep(0.2)  # The client has sent its request, and now blocks on the response.
                process.send_signal(signal.SIGTERM)
                assert process.communicate(timeout=20)[1] == "Interrupted.\n"
        finally:
            process.kill()
    assert process.returncode == 128 + signal.SIGTERM

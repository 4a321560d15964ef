"""Run a command, and print its elapsed time and peak memory as JSON. Usage: process.py TIMEOUT_SECONDS COMMAND...

This is a separate, small process because a child's peak resident set size starts at its parent's.
"""

import json
import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    timeout, *command = sys.argv[1:]
    child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    start_time = time.perf_counter()
    try:
        stdout = child.communicate(timeout=float(timeout))[0]
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
        stdout = None
    seconds = time.perf_counter() - start_time
    peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({"seconds": seconds, "peak_bytes": peak_bytes, "stdout": stdout, "exit_code": child.returncode}))

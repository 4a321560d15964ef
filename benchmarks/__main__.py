"""Time rocreport and its peers side by side, as whole processes. Usage: python -m benchmarks [JOB_PATTERN ...]"""

import argparse
import json
import os
import platform
import shutil
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import psutil

from benchmarks.agreement import find_disagreement
from benchmarks.data import prepare_data_file
from benchmarks.environments import CACHE_DIRECTORY, build_peer_command, find_rocreport_python
from benchmarks.jobs import AS_OF, JOBS, STANDARD, Job
from benchmarks.sources import serve
from benchmarks.tasks import build_config, build_peer_task
from benchmarks.timing import TIMEOUT_SECONDS, Timing, time_command

WORK_DIRECTORY = CACHE_DIRECTORY / "work"
OUTPUT_DIRECTORY = WORK_DIRECTORY / "out"
PEER_RESULTS_PATH = WORK_DIRECTORY / "peer_results.parquet"


def build_rocreport_command(job: Job, python: Path, config: dict, task: dict) -> list:
    """Write `config` to the work directory, and return the command that `job` times."""
    if job.in_memory:
        script = Path(__file__).with_name("in_memory.py")
        return [python, script, json.dumps(task), OUTPUT_DIRECTORY / "metrics.parquet"]
    config_path = WORK_DIRECTORY / "config.yaml"
    config_path.write_text(json.dumps(config))
    executable = python.with_name("rocreport")
    command = [executable, "run", config_path, "--out", OUTPUT_DIRECTORY]
    command += ["--format", job.formats, "--as-of", AS_OF, "--exit-zero"]
    return [executable, *job.prepare_arguments(command, OUTPUT_DIRECTORY)] if job.prepare_arguments else command


def time_peers(job: Job, task: dict, rocreport_timing: Timing, options: argparse.Namespace) -> bool:
    """Print each peer's timing and the speedup target. Return whether all results match rocreport's."""
    fastest_seconds, all_agree = None, True
    for peer in job.peers:
        timeout = TIMEOUT_SECONDS
        if fastest_seconds and job.name != STANDARD.name:  # Only the fastest peer counts.
            timeout = fastest_seconds * 1.1 + (6 if job.in_memory else 1)
        PEER_RESULTS_PATH.unlink(missing_ok=True)
        command = build_peer_command(peer, task, options.no_install)
        timing = time_command(command, options.repeats, self_timed=job.in_memory, timeout=timeout)
        line = f"  {peer:22}{timing}"
        if not timing.failure:
            line += f" {timing.seconds / rocreport_timing.seconds:6.2f} times rocreport's"
            fastest_seconds = min(fastest_seconds or timing.seconds, timing.seconds)
            if peer != "imports":
                disagreement = find_disagreement(OUTPUT_DIRECTORY, PEER_RESULTS_PATH)
                line += f"; {disagreement or 'results agree'}"
                all_agree &= disagreement is None
        print(line, flush=True)
    if fastest_seconds and job.min_speedup:
        is_met = fastest_seconds >= job.min_speedup * rocreport_timing.seconds
        print(f"  target: {job.min_speedup:.2f} times; {'met' if is_met else 'MISSED'}")
    return all_agree


def run_job(job: Job, timings: dict[str, Timing], options: argparse.Namespace) -> bool:
    """Time `job`, print the results and add rocreport's to `timings`. Return whether the peers' results match."""
    data_path = prepare_data_file(job.data, CACHE_DIRECTORY)
    shutil.rmtree(WORK_DIRECTORY, ignore_errors=True)
    OUTPUT_DIRECTORY.mkdir(parents=True)
    with serve(job.data, data_path) as source:
        task = build_peer_task(job, data_path, source, PEER_RESULTS_PATH)
        python = find_rocreport_python(options.no_install)
        command = build_rocreport_command(job, python, build_config(job, data_path, source), task)
        timing = timings[job.name] = time_command(command, options.repeats, self_timed=job.in_memory)
        print(f"{job.name}\n  {'rocreport':22}{timing}", flush=True)
        if timing.failure:
            raise SystemExit(f"rocreport did not finish the job {job.name}")
        all_agree = options.no_peers or time_peers(job, task, timing, options)
    if job.max_ratio and job.max_ratio[1] in timings:
        max_ratio, reference_name = job.max_ratio
        ratio = timing.seconds / timings[reference_name].seconds
        status = "met" if ratio <= max_ratio else "MISSED"
        print(f"  {ratio:.2f} times the {reference_name} job; target: at most {max_ratio}; {status}")
    return all_agree


def main() -> None:
    job_names = ", ".join(job.name for job in JOBS).replace("%", "%%")
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Jobs: {job_names}")
    parser.add_argument("jobs", nargs="*", default=["*"], help="names or glob patterns; default: all")
    parser.add_argument("--no-peers", action="store_true", help="time rocreport alone")
    parser.add_argument("--no-install", action="store_true", help="time the rocreport of the current environment")
    parser.add_argument("--repeats", type=int, default=5, help="the maximum runs of each command; default: 5")
    parser.add_argument("--scale", type=float, default=1, help="multiply each job's row count, to test a job quickly")
    options = parser.parse_args()
    if unmatched := [pattern for pattern in options.jobs if not any(fnmatch(job.name, pattern) for job in JOBS)]:
        parser.error(f"no job matches {', '.join(unmatched)}")
    jobs = [
        replace(job, data=job.data.scale_rows(options.scale))
        for job in JOBS
        if any(fnmatch(job.name, pattern) for pattern in options.jobs)
    ]
    memory_gib = psutil.virtual_memory().total / 2**30
    print(f"{platform.machine()}, {os.cpu_count()} cores, {memory_gib:.0f} GiB, Python {platform.python_version()}")
    executable = find_rocreport_python(options.no_install).with_name("rocreport")
    print(f"rocreport --help: {time_command([executable, '--help'], options.repeats)}")
    timings: dict[str, Timing] = {}
    if mismatched := [job.name for job in jobs if not run_job(job, timings, options)]:
        raise SystemExit(f"The results differ in: {', '.join(mismatched)}")


if __name__ == "__main__":
    main()

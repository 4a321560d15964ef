"""Install the system packages that a make target needs and the machine lacks: `system_packages.py GROUP...`."""

import fcntl
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

DEBIAN_PACKAGES = {
    "venv": [f"python{sys.version_info[0]}.{sys.version_info[1]}-venv"],
    "report": [
        *["libpango-1.0-0", "libpangoft2-1.0-0", "libharfbuzz-subset0", "fontconfig"],
        *["fonts-dejavu-core", "fonts-noto-core", "fonts-noto-cjk"],
    ],
    "picture": ["poppler-utils"],
    "test": ["chromium", "poppler-utils", "postgresql", "pgbouncer", "git"],
}
"""The packages of each group, by their Debian names."""

PACKAGE_NAMES_BY_MANAGER = {
    "dnf": {
        "libpango-1.0-0": "pango",
        "fontconfig": "fontconfig",
        "fonts-noto-cjk": "google-noto-sans-cjk-fonts",
        "poppler-utils": "poppler-utils",
    },
    "brew": {"libpango-1.0-0": "pango", "poppler-utils": "poppler"},
}
QUERY_COMMANDS = {
    "apt-get": ["dpkg-query", "--show", "--showformat=${db:Status-Status}"],
    "dnf": ["rpm", "--query"],
    "brew": ["brew", "list", "--versions"],
}


def is_installed(manager, package):
    if package == "chromium" and shutil.which("chromium"):
        return True
    result = subprocess.run([*QUERY_COMMANDS[manager], package], capture_output=True, text=True, check=False)
    return result.returncode == 0 and (manager != "apt-get" or result.stdout.startswith("installed"))


def build_install_commands(manager, packages):
    if manager == "brew":
        return [["brew", "install", *packages]]
    sudo_prefix = [] if os.geteuid() == 0 else ["sudo"]
    if manager == "dnf":
        return [[*sudo_prefix, "dnf", "install", "--assumeyes", *packages]]
    apt = [*sudo_prefix, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
    return [[*apt, "update"], [*apt, "install", "--yes", "--no-install-recommends", *packages]]


def main(groups):
    if sys.version_info < (3, 15):  # noqa: UP036
        sys.exit("rocreport needs Python 3.15 or later. Name one with: make PYTHON=python3.15")
    if importlib.util.find_spec("ensurepip"):
        groups = [group for group in groups if group != "venv"]
    manager = next(filter(shutil.which, QUERY_COMMANDS), None)
    required = [package for group in groups for package in DEBIAN_PACKAGES[group]]
    if manager != "apt-get":
        required = [name for package, name in PACKAGE_NAMES_BY_MANAGER.get(manager, {}).items() if package in required]
    missing = [package for package in dict.fromkeys(required) if not is_installed(manager, package)]
    if not missing:
        return
    print(f"Installing missing system packages with {manager}: {' '.join(missing)}", flush=True)
    *updates, install = build_install_commands(manager, missing)
    if shutil.which(install[0]):
        for update in updates:  # One unreachable repository fails an update whose other results are usable.
            subprocess.run(update, check=False)
        if subprocess.run(install, stdout=subprocess.DEVNULL, check=False).returncode == 0:
            return
    # The job may not need them all, and rocreport names anything that it does need.
    print(f"They could not be installed. Ask an administrator to run: {shlex.join([manager, 'install', *missing])}")


if __name__ == "__main__":
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Under `make -j`, one job installs while the others wait.
        main(sys.argv[1:])

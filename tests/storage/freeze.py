"""Write the output directory and the history that stand for the current format: `python -m tests.storage.freeze`.

Once a format is released its directory is never written again, since later releases must open it as it is.
"""

import json
import shutil
from pathlib import Path

import rocreport
from rocreport.storage.manifest import FORMAT_VERSION
from tests.project.job import write_job

if __name__ == "__main__":
    directory = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
    shutil.rmtree(directory, ignore_errors=True)
    rocreport.run(write_job(directory), directory / "out", overrides=["history=history", "report.mistakes=1"])
    file = directory / "out/manifest.json"
    manifest = json.loads(file.read_text())
    manifest["home"]["absolute"] = "/elsewhere"
    file.write_text(json.dumps(manifest, indent=2) + "\n")

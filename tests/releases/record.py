"""Records a commit as a release: `python -m tests.releases.record COMMIT`, after `make setup`.

It writes down the commit's public surface. From then on the tests hold today's code to that surface, and
to all that the commit stores.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.releases import surface
from tests.releases.release import SURFACES, Release


def record(commit):
    with tempfile.TemporaryDirectory() as scratch:
        release = Release(commit, Path(scratch, "release"))
        command = [sys.executable, surface.__file__, release.folder / "examples/jobs"]
        found = json.loads(subprocess.check_output(command, env=os.environ | release.variables))
    if lacking := [subject for subject, facts in found.items() if surface.NOT_INSTALLED in facts]:
        sys.exit(f"The drivers of {', '.join(lacking)} are not installed. Run `make setup`.")
    lines = [f"{json.dumps(subject)}: {json.dumps(facts)}" for subject, facts in found.items()]
    (SURFACES / f"{commit}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(sys.argv[1])

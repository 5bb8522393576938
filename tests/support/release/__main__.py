"""Records the checkout as a release, for the tests in tests/released/.

    python -m tests.support.release 0.2.0

writes tests/stored_homes/0.2.0/ and tests/released/interfaces/0.2.0.json. It needs PostgreSQL.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from tests.support.release.sample import PARTS, routes, sample
from tests.support.release.stored import FOLDER
from tests.support.release.writing import write


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.support.release")
    parser.add_argument("version")
    version = parser.parse_args().version
    stored, snapshot = FOLDER / version, FOLDER.parent / "released" / "interfaces" / f"{version}.json"
    if stored.exists() or snapshot.exists():
        parser.error(f"{version} has been recorded already, and a release's record is never written again.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with sample(folder) as server:
            interface = {part: read(server).stored() for part, read in PARTS.items()}
            server.stop()
            interface["routes"] = routes(server.home)
        write(folder / "stored")
        shutil.copytree(folder / "stored", stored)
    snapshot.write_text(json.dumps(interface, indent=1, sort_keys=True) + "\n", encoding="utf-8")


main()

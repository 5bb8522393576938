"""Compiles the tests' contracts with solc, and keeps the result in .cache/."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

from tests.support.outside import node_environment, node_folder, program

_COMPILE = "process.stdout.write(require('solc').compile(require('fs').readFileSync(0, 'utf8')))"


def tools():
    return node_folder("@foundry-rs/anvil@1.7.1", "solc@0.8.39")


def compiled(path):
    """The `abi` and `bytecode` of the contract that is named as its file is. The file imports nothing."""
    path = Path(path)
    settings = {"evmVersion": "cancun", "outputSelection": {"*": {"*": ["abi", "evm.bytecode.object"]}}}
    job = json.dumps(
        {"language": "Solidity", "sources": {path.name: {"content": path.read_text()}}, "settings": settings}
    )
    kept = tools() / f"{path.stem}-{hashlib.sha256(job.encode()).hexdigest()[:12]}.json"
    if not kept.exists():
        contract = _solc(job)["contracts"][path.name][path.stem]
        draft = kept.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps({"abi": contract["abi"], "bytecode": contract["evm"]["bytecode"]["object"]}))
        draft.replace(kept)
    return json.loads(kept.read_text())


def _solc(job):
    command = [program("node"), "-e", _COMPILE]
    done = subprocess.run(command, input=job, cwd=tools(), env=node_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    output = json.loads(done.stdout)
    errors = [error["formattedMessage"] for error in output.get("errors", []) if error["severity"] == "error"]
    assert not errors, "\n".join(errors)
    return output

"""Making bundles, and installing them with the official `mcpb` package as an application would."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from mcp import StdioServerParameters

from tests.support.homes import isthmus
from tests.support.outside import node_environment, node_folder, program

MCPB = "@anthropic-ai/mcpb@2.1.2"
_EXPAND = """
import { getMcpConfigForManifest } from "@anthropic-ai/mcpb";
console.log(JSON.stringify((await getMcpConfigForManifest(JSON.parse(process.argv[1]))) ?? null));
"""
# How this machine reaches its package index.
_FOR_UV = ("UV_", "SSL_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


def bundled(home, file, *options, env=None):
    done = isthmus(home, "bundle", file, *options, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def contents(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def output_of(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def unpacked(file, folder):
    """Also has the official tool validate the manifest."""
    tool = [program("node"), node_folder(MCPB) / "node_modules/@anthropic-ai/mcpb/dist/cli/cli.js"]
    output_of(*tool, "unpack", file, folder)
    assert "passes" in output_of(*tool, "validate", folder / "manifest.json")
    return folder


def desktop_environment(user):
    """A user who has uv, Node and a bare Python, and shares only uv's cache with this machine."""
    from uv import find_uv_bin

    programs = user / "bin"
    if not programs.exists():
        programs.mkdir(parents=True)
        for name, target in (("uv", find_uv_bin()), ("node", program("node")), ("python3", sys._base_executable)):
            (programs / name).symlink_to(Path(target).resolve())
    return {
        **{name: value for name, value in os.environ.items() if name.upper().startswith(_FOR_UV)},
        "UV_CACHE_DIR": output_of(programs / "uv", "cache", "dir").strip(),
        "UV_PYTHON_DOWNLOADS": "never",
        "HOME": str(user),
        "PATH": f"{programs}:/usr/bin:/bin",
    }


def as_the_manifest_says(folder, user, answers=None, **env):
    options = {
        "manifest": json.loads((folder / "manifest.json").read_bytes()),
        "extensionPath": str(folder),
        "systemDirs": {"HOME": str(user)},
        "userConfig": answers or {},
        "pathSeparator": "/",
    }
    node = [program("node"), "--input-type=module", "-e", _EXPAND, json.dumps(options)]
    config = json.loads(output_of(*node, cwd=node_folder(MCPB), env=node_environment()))
    environment = desktop_environment(user) | env | config["env"]
    return StdioServerParameters(command=config["command"], args=config["args"], env=environment, cwd="/")

"""An IPFS node that is offline, on loopback. Import the fixture `ipfs`, and mark its tests `slow_install`."""

import os
import subprocess

import httpx2
import pytest

from tests.support.homes import eventually
from tests.support.outside import program


class Kubo:
    """A running node, whose RPC API is at `url`."""

    def __init__(self, folder):
        self.folder = folder
        self._env = {**os.environ, "IPFS_PATH": str(folder), "IPFS_TELEMETRY": "off"}

    def __enter__(self):
        ipfs = program("ipfs")
        subprocess.run([ipfs, "init", "--profile", "test,autoconf-off"], env=self._env, check=True, capture_output=True)
        self._process = subprocess.Popen([ipfs, "daemon", "--offline"], env=self._env, stdout=subprocess.DEVNULL)
        try:
            announced = self.folder / "api"
            address = eventually(lambda: announced.exists() and announced.read_text(), 60)
        except BaseException:
            self.__exit__()
            raise
        self.url = f"http://127.0.0.1:{address.rpartition('/')[2]}"
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def add(self, content):
        return "ipfs://" + httpx2.post(f"{self.url}/api/v0/add", files={"file": content}).json()["Hash"]

    def read(self, uri):
        return httpx2.post(f"{self.url}/api/v0/cat", params={"arg": uri.removeprefix("ipfs://")}).content

    def blocks(self):
        """Everything that it holds, read from its disk."""
        return {path.read_bytes() for path in self.folder.glob("blocks/*/*.data")}


@pytest.fixture(scope="module")
def ipfs(tmp_path_factory):
    with Kubo(tmp_path_factory.mktemp("ipfs")) as running:
        yield running

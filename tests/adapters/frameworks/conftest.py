import subprocess
import sys

import pytest

from tests.support.metered import provider_variables


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """The Python of an environment with nothing installed in it."""
    folder = tmp_path_factory.mktemp("bare") / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return str(folder / "bin/python")


@pytest.fixture
def providers(model, monkeypatch):
    """The model server, as this process's providers."""
    for name, value in provider_variables(model).items():
        monkeypatch.setenv(name, value)

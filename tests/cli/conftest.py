import os
from pathlib import Path

import pytest
from sample_files import scan


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def points():
    """A small scan, which is also in scan.bin."""
    values = scan(3000)
    values.tofile("scan.bin")
    return values


@pytest.fixture
def data():
    if not os.environ.get("PILLARIZE_TEST_DATA"):
        pytest.skip("PILLARIZE_TEST_DATA is not set")
    return Path(os.environ["PILLARIZE_TEST_DATA"])

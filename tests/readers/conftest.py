import pytest

from gpurules.readers import source


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small file span many blocks."""
    monkeypatch.setattr(source, "BLOCK_SIZE", 64)

import pytest

from peer.data import delimited, text


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "rows"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    """Small files then come in many blocks, and go through Arrow."""
    monkeypatch.setattr(text, "HEAD_BYTES", 512)
    monkeypatch.setattr(text, "BLOCK_BYTES", 61)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 0)

import os
import threading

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
def pipe(tmp_path):
    def pipe(content):
        os.mkfifo(path := tmp_path / "pipe")
        data = content.encode() if isinstance(content, str) else content
        threading.Thread(target=path.write_bytes, args=[data], daemon=True).start()
        return path

    return pipe


@pytest.fixture
def small_blocks(monkeypatch):
    """Small files then come in many blocks, and go through Arrow."""
    monkeypatch.setattr(text, "HEAD_BYTES", 512)
    monkeypatch.setattr(text, "BLOCK_BYTES", 61)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 0)

import json
import tarfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def release(request, tmp_path, monkeypatch):
    """What `record.py` made with a release, and a clock that runs on from that day."""
    with tarfile.open(request.param) as archive:
        archive.extraction_filter = lambda member, _: member  # our own, with its file modes
        archive.extractall(tmp_path / "release")
    folder = tmp_path / "release"
    recorded = json.loads((folder / "recorded.json").read_text())
    now, age = time.time, time.time() - recorded["time"]
    monkeypatch.setattr(time, "time", lambda: now() - age)
    return SimpleNamespace(
        **recorded,
        state=folder / "state",
        config=folder / "postsift.toml",
        raw=lambda name: (folder / "mail" / f"{name}.eml").read_bytes(),
    )

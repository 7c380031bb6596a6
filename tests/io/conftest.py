import json
import logging

import pytest
from PIL import Image


@pytest.fixture
def put(tmp_path, monkeypatch, caplog):
    """Make files in an empty working folder. An image is given by its size."""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "aamjax")

    def put(name, content=(120, 80), orientation=1):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            exif = Image.Exif()
            exif[0x0112] = orientation
            Image.new("L", content, len(str(path))).save(path, exif=exif)
        else:
            text = json.dumps(content) if isinstance(content, dict | list) else content
            path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path.relative_to(tmp_path)

    return put

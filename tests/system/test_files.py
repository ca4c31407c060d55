import os

import pytest

from harness.system.files import write_atomically


def test_write_does_not_follow_a_link_that_has_its_temporary_name(tmp_path, monkeypatch):
    outside = tmp_path / "outside"
    outside.write_text("mine")
    monkeypatch.setattr(os, "urandom", bytes)  # As if the name had been guessed.
    (tmp_path / f".pin.{'0' * 16}.partial").symlink_to(outside)
    with pytest.raises(FileExistsError):
        write_atomically(tmp_path / "pin", b"theirs")
    assert outside.read_text() == "mine"

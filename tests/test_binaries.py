"""The guard that keeps a test which starts a binary out of the quick session."""

import subprocess

import pytest

import binaries


def test_an_unmarked_test_may_start_only_its_own_stand_in(tmp_path, monkeypatch):
    (program := tmp_path / "claude").write_text("#!/bin/sh\n")
    program.chmod(0o755)
    assert subprocess.run([program]).returncode == 0
    monkeypatch.setattr(binaries._starts, "_scratch", tmp_path / "elsewhere")
    with pytest.raises(PermissionError, match=r"needs @pytest\.mark\.binary"):
        subprocess.run(["claude"], env={"PATH": str(tmp_path)})
    assert binaries._starts.refused
    binaries._starts.refused = None  # Or the guard would fail this test too.

"""Records the runs that `test_frames.py` replays."""

import pytest

from recorded.payloads import PINS
from recorded.recorder import FRAMES, record
from recorded.recording import Recording
from recorded.runs import RUNS
from support import SDK


@pytest.mark.binary
@pytest.mark.parametrize("name", RUNS)
def test_recording(name, record_mode, tmp_path):
    if record_mode == "none" or list(PINS["claude-agent-sdk"])[-1] != SDK:
        pytest.skip("`nox -s record` records these, with the newest pinned SDK")
    live, text = record(RUNS[name])
    (FRAMES / f"{name}.jsonl").write_text(text, encoding="utf-8")
    recording = Recording(name, tmp_path)
    assert recording.witnesses.stamps == live.witnesses.stamps
    assert recording.witnesses.cost_usd == live.witnesses.cost_usd
    assert recording.rows("payload") and recording.rows("line")

"""Tracing takes only a share of each pass of the event loop."""

import anyio
import pytest
from anyio.lowlevel import checkpoint

from hookspan.sdk import pace


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_the_application_runs_between_the_frames_of_busy_clients(backend, monkeypatch):
    monkeypatch.setattr(pace, "_SHARE", -1)  # One piece of work in each pass.
    ran = []

    async def client(name):
        for frame in range(3):
            await pace.Pace.of_this_loop().run(ran.append, (name, frame))

    async def main():
        async with anyio.create_task_group() as group:
            for name in range(20):
                group.start_soon(client, name)
            while ran.count("app") < 200:
                ran.append("app")
                await checkpoint()

    anyio.run(main, backend=backend)
    traced = [each for each in ran if each != "app"]
    assert sorted(traced, key=lambda each: each[0]) == [(name, frame) for name in range(20) for frame in range(3)]
    # Trio shuffles each pass, so the work of two passes can stand together.
    assert "xxx" not in "".join("." if each == "app" else "x" for each in ran)

from importlib.metadata import version

import pytest


@pytest.fixture
def vcr_cassette_dir(request):
    """SDK versions send hooks different fields, so each has its own cassettes."""
    return str(request.path.parent / "cassettes" / version("claude-agent-sdk"))

import pytest

from agents.openai_model import AnyModel
from agents.runners import AVAILABLE, RUNNERS
from hookspan.testing import Sandbox


@pytest.fixture(params=AVAILABLE)
def agent(request, binary):
    """A real agent CLI with our hooks. Claude comes with the SDK, and `nox -s agents` installs the others."""
    with AnyModel() as model, Sandbox(model) as box:
        runner = RUNNERS[request.param](model, box)
        runner.hookspan("setup-hooks", "--agent", runner.agent)
        yield runner

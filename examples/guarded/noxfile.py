"""Runs the guard's tests on the SDK that the app uses now, and on the one that it will upgrade to."""

import nox

nox.options.default_venv_backend = "uv|virtualenv"


@nox.session
@nox.parametrize("sdk", ["0.2.166", "0.2.205"])
def tests(session, sdk):
    session.install("../..[test]", "pytest-xdist", f"claude-agent-sdk=={sdk}")  # In your project: "hookspan[test]".
    session.run("pytest", "-q", "-n", "2", *session.posargs)

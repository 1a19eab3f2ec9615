import os

import pytest

from backends.servers import eventually, free_port, serving


@pytest.fixture(scope="session")
def phoenix(tmp_path_factory):
    """It is slow to start, so the tests share one. Each sends to a project of its own."""
    folder = tmp_path_factory.mktemp("phoenix")
    settings = {"HOST": "127.0.0.1", "PORT": free_port(), "GRPC_PORT": free_port(), "WORKING_DIR": str(folder)}
    settings |= {"TELEMETRY_ENABLED": "false", "ALLOW_EXTERNAL_RESOURCES": "false"}
    env = {f"PHOENIX_{name}": value for name, value in settings.items()}
    with serving([os.environ["PHOENIX_COMMAND"], "serve"], port=settings["PORT"], home=folder, env=env) as http:
        eventually(lambda: http.get("/healthz").is_success, 180)
        yield http

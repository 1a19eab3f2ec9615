import pytest

from backtest.project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(project.config))
    return project

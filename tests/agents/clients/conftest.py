import io
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from goosepen.cli import ext
from goosepen.cli.ext import protect
from goosepen.tools.clients import Config, browsers, parse, startable

SAMPLES = Path(__file__).parent / "configs"
PLACES = {
    "goose": ("goose.yaml", ".config/goose/config.yaml"),
    "claude-desktop": ("claude-desktop.json", ".config/Claude/claude_desktop_config.json"),
    "claude-code": ("claude-code.json", ".claude.json"),
    "cursor": ("cursor.json", ".cursor/mcp.json"),
    "vscode": ("vscode.json", ".config/Code/User/mcp.json"),
    "codex": ("codex.toml", ".codex/config.toml"),
    "gemini": ("gemini.json", ".gemini/settings.json"),
    "zed": ("zed.json", ".config/zed/settings.json"),
    "windsurf": ("windsurf.json", ".codeium/windsurf/mcp_config.json"),
}


class Home:
    """A scratch home and project, with `goosepen ext` run in this process."""

    def __init__(self, path, capsys):
        self.path, self.project, self._capsys = path, path / "project", capsys
        self.project.mkdir()
        self.manifests = path / ".config/goosepen/extensions"

    def __call__(self, *arguments, status=0):
        assert ext.main(list(arguments)) == status, self._capsys.readouterr().out
        return self._capsys.readouterr().out

    def file(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(content, indent=2) if isinstance(content, dict) else content
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def sample(self, client, change=lambda data: data):
        name, place = PLACES[client]
        return self.file(place, change((SAMPLES / name).read_bytes()))

    def cursor(self, place=".cursor/mcp.json", **entries):
        return self.file(place, {"mcpServers": entries})

    def servers(self, client, path=None):
        path = path or self.path / PLACES[client][1]
        return {s.name: s for s in parse(Config(client, str(path)), path.read_bytes())}

    def everything(self):
        return {path: path.read_bytes() for path in self.path.rglob("*") if path.is_file()}


@pytest.fixture
def home(tmp_path, monkeypatch, capsys):
    home = Home(tmp_path.resolve(), capsys)
    monkeypatch.setattr(os, "environ", {"HOME": str(home.path), "PATH": "/usr/bin:/bin"})
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    monkeypatch.setattr(startable, "is_there", lambda path: path[0] == "/")  # as samples have them
    monkeypatch.setattr(protect, "_install", lambda *_: None)  # no registry has the samples'
    monkeypatch.chdir(home.project)
    for client, browser in browsers.BROWSERS.items():
        system = (str(home.path / "system" / client),)
        monkeypatch.setitem(browsers.BROWSERS, client, replace(browser, system=system))
    return home


@pytest.fixture(params=PLACES)
def client(request):
    return request.param

"""The real Goose in a scratch home, talking only to a scripted model."""

import platform

from support.sandbox import GOOSEPEN, TOOLS, need

_MACHINE = "arm64" if platform.machine() in ("aarch64", "arm64") else "x64"
GOOSE = TOOLS / f"goose/node_modules/@aaif/goose-binary-linux-{_MACHINE}/bin/goose"
KEY = "sk-the-active-providers-key"


def real_goose():
    need(GOOSE.exists(), "Goose")
    return GOOSE


def stand_in(box, script='printf "%s\\n" "$@"', folder="bin"):
    """Put a shell script named goose first on PATH, where only goosepen's part is in question."""
    path = box.file(box.home / folder / "goose", f"#!/bin/sh\n{script}\n", 0o755)
    box.env["PATH"] = f"{path.parent}:{box.env['PATH']}"
    return path


class Goose:
    def __init__(self, box, model):
        self.box, self.model, self.goosepen = box, model, GOOSEPEN
        self.config = box.home / ".config/goose"
        box.env |= {
            "PATH": f"{real_goose().parent}:{box.env['PATH']}",
            "GOOSE_MODEL": "scripted",
            "OPENAI_HOST": model.url,
            "OSV_ENDPOINT": f"{model.url}/osv",
            "GOOSE_TELEMETRY_OFF": "1",
            "GOOSE_DISABLE_KEYRING": "1",
            "GOOSE_DISABLE_SESSION_NAMING": "true",
        }
        self.configure()
        box.file(self.config / "secrets.yaml", f"OPENAI_API_KEY: {KEY}\n", 0o600)

    def configure(self, more=""):
        base = "GOOSE_PROVIDER: openai\nGOOSE_TELEMETRY_ENABLED: false\n"
        return self.box.file(self.config / "config.yaml", base + more)

    def command(self, *arguments):
        return [self.goosepen, "goose", *arguments]

    def run(self, steps, *flags, **more):
        """Have Goose carry out `steps`, and return what its tools answered."""
        self.model.script(*steps)
        self.done = self.box.bare(self.command("run", "-t", "go", *flags), **more)
        assert self.done.returncode == 0, self.done.stderr + self.done.stdout
        assert self.model.requests and not self.model.steps, self.done.stdout + self.done.stderr
        return self.model.results

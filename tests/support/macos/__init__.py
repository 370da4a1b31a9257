"""goosepen as a Mac would run it, with a stand-in for Seatbelt that confines nothing."""

import compileall
import os
import shutil
import site
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from support.macos.seatbelt import Sandbox
from support.sandbox import BIN, TOOLS, words


class Mac:
    """A virtual environment whose Python pretends."""

    def __init__(self, root):
        self.root = Path(root).resolve()
        self.python, self.goosepen = self.root / "bin/python", self.root / "bin/goosepen"
        packages = self.root / f"lib/python{sysconfig.get_python_version()}/site-packages"
        for folder in (packages, self.root / "bin", self.root / "records"):
            folder.mkdir(parents=True)
        self.root.chmod(0o755)
        (self.root / "records").chmod(0o777)
        real = Path(sys.executable).resolve()
        (self.root / "pyvenv.cfg").write_text(f"home = {real.parent}\n")
        shutil.copy(real, self.python)
        shutil.copy(BIN / "goosepen", self.goosepen)
        main = (BIN / "goosepen-main").read_text().partition("\n")[2]
        (self.root / "bin/goosepen-main").write_text(f"#!{self.python}\n{main}")
        shutil.copy(Path(__file__).with_name("pretend.py"), packages)
        ours = site.getsitepackages()[0]
        (packages / "mac.pth").write_text(f"import pretend, site; site.addsitedir({ours!r})\n")
        # What the standard library looks for on a Mac.
        (packages / "_scproxy.py").write_text("_get_proxy_settings = _get_proxies = dict\n")
        data = f"_sysconfigdata_{sys.abiflags}_darwin_{sys.implementation._multiarch}.py"
        (packages / data).write_text(f"build_time_vars = {sysconfig.get_config_vars()!r}\n")
        compileall.compile_dir(packages, quiet=1)

    def command(self, command, *flags):
        return [self.goosepen, "run", *flags, "--", *words(command)]

    def sandboxes(self, kind="pen"):
        """The profiles that pens took since the last call; or, with "own", goosepen's processes."""
        found = []
        for record in sorted(self.root.glob(f"records/{kind}-*"), key=os.path.getmtime):
            text, *pairs, _ = os.fsdecode(record.read_bytes()).split("\0")
            found.append(Sandbox(text, [pair.split("=", 1) for pair in pairs]))
            record.unlink()
        return found


@pytest.fixture(scope="session")
def _mac():
    if sys.platform != "linux":
        pytest.skip("only Linux can pretend to be a Mac")
    os.makedirs(TOOLS / "scratch", exist_ok=True)
    with tempfile.TemporaryDirectory(dir=TOOLS / "scratch") as root:
        yield Mac(root)


@pytest.fixture
def mac(_mac):
    for left in _mac.root.glob("records/*"):
        left.unlink()
    return _mac

"""A copy of the installed goosepen with some of its source changed.

Helpers and pens are forks of a fresh Python, which a patch in the test's own process never reaches.
"""

import atexit
import compileall
import functools
import os
import shutil
import site
import sys
import sysconfig
import tempfile
from pathlib import Path

import goosepen
from support.sandbox import BIN, TOOLS


class Install:
    """A virtual environment. It has a copy of goosepen, and borrows the other packages."""

    def __init__(self):
        os.makedirs(TOOLS / "scratch", exist_ok=True)
        self.root = Path(tempfile.mkdtemp(dir=TOOLS / "scratch", prefix="install-")).resolve()
        atexit.register(shutil.rmtree, self.root, ignore_errors=True)
        self.root.chmod(0o755)
        self.bin = self.root / "bin"
        self.python, self.goosepen = self.bin / "python", self.bin / "goosepen"
        self.packages = self.root / f"lib/python{sysconfig.get_python_version()}/site-packages"
        self.package = self.packages / "goosepen"
        shutil.copytree(Path(goosepen.__file__).parent, self.package)
        (self.packages / "borrowed.pth").write_text(f"{site.getsitepackages()[0]}\n")
        real = Path(sys.executable).resolve()
        (self.root / "pyvenv.cfg").write_text(f"home = {real.parent}\n")
        self.bin.mkdir()
        self.python.symlink_to(real)
        shutil.copy(BIN / "goosepen", self.goosepen)
        main = (BIN / "goosepen-main").read_text().partition("\n")[2]
        (self.bin / "goosepen-main").write_text(f"#!{self.python}\n{main}")

    def change(self, module, change):
        """Source to add at the module's end, or a pair of a text in it and what replaces that."""
        file = self.package / module.replace(".", "/")
        file = file / "__init__.py" if file.is_dir() else file.with_suffix(".py")
        source = file.read_text()
        if isinstance(change, str):
            file.write_text(f"{source}\n{change}\n")
        else:
            assert change[0] in source, f"{module} no longer has {change[0]!r}"
            file.write_text(source.replace(*change))
        assert compileall.compile_file(file, quiet=1, force=True)


def patched(changes):
    """An `Install` with these changes, by module. Tests that ask for the same ones share it.

    box.bare([patched({"backends.linux.landlock": "abi = lambda: 2"}).goosepen, "run", "true"])
    """
    return _shared(tuple(changes.items()))


@functools.cache
def _shared(changes):
    install = Install()
    for module, change in changes:
        install.change(module, change)
    return install

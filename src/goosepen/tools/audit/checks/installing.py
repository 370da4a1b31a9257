"""Code that runs without being asked for: when a package is installed, or when Python starts."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from goosepen.tools.audit.checks import reading
from goosepen.tools.audit.checks.reading import Text, table_at
from goosepen.tools.audit.findings import File, Finding, Place, Severity

HOOKS = ("preinstall", "install", "postinstall")  # npm runs no other for a published package
_AT_START = ("sitecustomize.py", "usercustomize.py")
_NAMES = ("package.json", "binding.gyp", "setup.py", "pyproject.toml", *_AT_START)
_FIX = "Install it with `goosepen ext add`, which does that in a pen, and read the script first."

_FETCHES = re.compile(
    r"\b(?:curl|wget|nc|powershell|base64|b64decode|urlopen|urlretrieve|socket)\b|/dev/tcp/"
    r"|requests\.(?:get|post)\("
)
_RUNS = re.compile(r"\b(?:subprocess|os\.system|os\.popen|os\.exec\w+|eval\(|exec\()")
_OWN_STEP = re.compile(r"""["'](?:install|develop|egg_info)["']\s{0,8}:""")
# The whole of the lines that virtualenv and setuptools write.
_USUAL_PTH = re.compile(
    r"import _virtualenv|import (__editable___\w+_finder); \1\.install\(\)"
    r"|import os; var = 'SETUPTOOLS_USE_DISTUTILS'; enabled = os\.environ\.get\(var, '\w+'\) == "
    r"'local'; enabled and __import__\('_distutils_hack'\)\.add_shim\(\);?"
)


def _is_wanted(file: File) -> bool:
    name = reading.name_of(file)
    if name.endswith(".pth"):  # also the ending of PyTorch's weights, which can be huge
        return file.size <= reading.MAX_BYTES or reading.is_text(file)
    return name in _NAMES and not reading.is_test(file.path)


def _examine(text: Text) -> Iterator[Finding]:
    if text.name == "package.json":
        scripts = table_at(text.table(), "scripts")
        for hook in HOOKS:
            if isinstance(command := scripts.get(hook), str) and command.strip():
                place = replace(text.place_of("scripts", hook), snippet=command[:120])
                yield _script(_severity(command), f"npm runs its {hook} script", place)
    elif text.name == "binding.gyp":
        yield _script("low", "npm builds this with node-gyp", Place(text.path))
    elif text.name == "pyproject.toml":
        if b"backend-path" in text.data and "backend-path" in table_at(
            text.table("toml"), "build-system"
        ):
            place = text.place_of("backend-path")
            yield _script("medium", "pip runs the package's own build backend", place)
    elif text.name == "setup.py":
        yield from _setup(text)
    else:
        yield from _at_start(text)


def _setup(text: Text) -> Iterator[Finding]:
    source = text.data.decode("latin-1")  # a character for each byte
    if "setuptools" not in source and "distutils" not in source and text.path.count("/") > 1:
        return  # a module that only has the name
    signs: tuple[tuple[re.Pattern[str], Severity, str], ...] = (
        (_FETCHES, "high", "uses the network or decodes data"),
        (_OWN_STEP, "medium", "replaces a step of the install"),
        (_RUNS, "medium", "runs other code"),
    )
    for pattern, severity, what in signs:
        for match in pattern.finditer(source):
            if not text.in_comment(match.start()):
                place = text.place(match.start(), match[0])
                yield _script(severity, f"pip runs setup.py, which {what},", place)
                return
    yield _script("info", "pip runs setup.py", Place(text.path))


def _at_start(text: Text) -> Iterator[Finding]:
    message = "Python runs this at every start, in any program of the same environment."
    fix = "Remove it, or keep the package in an environment of its own."
    if text.name in _AT_START:
        yield Finding("startup-code", "medium", 506, message, Place(text.path), fix, "code")
        return
    for number, line in enumerate(text.data.decode(errors="replace").splitlines(), 1):
        if line.startswith(("import ", "import\t")):
            severity: Severity = "high" if _RUNS.search(line) else _severity(line)
            if not _USUAL_PTH.fullmatch(line.rstrip()):
                place = Place(text.path, number, 1, line[:120])
                yield Finding("startup-code", severity, 506, message, place, fix, "code")


def _severity(command: str) -> Severity:
    return "high" if _FETCHES.search(command) else "medium"


def _script(severity: Severity, what: str, place: Place) -> Finding:
    message = f"{what} when the package is installed."
    return Finding("install-script", severity, 829, message, place, _FIX)


check = partial(reading.each, wanted=_is_wanted, examine=_examine)

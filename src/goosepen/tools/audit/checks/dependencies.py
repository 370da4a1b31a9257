"""The packages that a target is, holds or asks for: from metadata, lock files and installed trees.

One that is named only by a range has "" for its version, unless the target also has an exact one.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from goosepen.plan.supply.wanted import normal
from goosepen.tools.audit.checks import reading
from goosepen.tools.audit.checks.reading import Text, list_at, strings_at, table_at
from goosepen.tools.audit.findings import Dependency, File, Place, Progress, Result

PYPI, NPM = "PyPI", "npm"
Listed = Iterator[tuple[str, object]]  # names, each with whatever is given for its version

_EXACT = {
    PYPI: re.compile(r"(?:===?)?\s*v?(\d[\w.!+-]{0,100})"),
    NPM: re.compile(r"=?v?(\d+\.\d+\.\d+(?:[-+][\w.+-]{1,100})?)"),
}
_NAME = re.compile(r"(?:@[\w.-]{1,100}/)?\w[\w.-]{0,213}")
_REQUIREMENT = re.compile(r"\s*+([\w.-]++)\s*+(?:\[[^\]]*+\])?\s*+\(?([^;)#\\]*+)")
_INSTALLED = re.compile(r"(?:^|/)(?:site-packages|node_modules)/")
_NPM_AT = r"((?:@[\w.-]++/)?[\w.-]++)@"
_REQUIREMENTS = re.compile(r"(?:^|/)(?:[\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.txt$")


def check(files: Sequence[File], deadline: float, progress: Progress) -> Iterator[Result]:
    def is_wanted(file: File) -> bool:
        is_installed = "node_modules/" in file.path  # where a package may be called "sample"
        return bool(_reader(file.path)) and (is_installed or not reading.is_test(file.path))

    found: dict[tuple[str, str, str], Dependency] = {}
    for result in reading.each(files, deadline, progress, is_wanted, _examine):
        if not isinstance(result, Dependency):
            yield result
        # What an installed package asks for is installed too, or is for another platform.
        elif result.version or not _INSTALLED.search(result.place.path):
            found.setdefault((result.ecosystem, result.name, result.version), result)
    exact = {key[:2] for key in found if key[2]}
    yield from (found[key] for key in sorted(found) if key[2] or key[:2] not in exact)


def is_a_list(path: str) -> bool:
    return bool(_reader(path))


def _examine(text: Text) -> Iterator[Dependency]:
    reader = _reader(text.path)
    assert reader
    ecosystem, read = reader
    return (_dependency(ecosystem, name, given, Place(text.path)) for name, given in read(text))


def _dependency(ecosystem: str, name: str, given: object, place: Place) -> Dependency:
    if ecosystem == NPM and (alias := re.fullmatch(f"npm:{_NPM_AT}(.*)", str(given))):
        name, given = alias[1], alias[2]
    if not _NAME.fullmatch(name):  # a URL, which may hold a login
        return Dependency(ecosystem, "(a URL)", "", place)
    exact = _EXACT[ecosystem].fullmatch(given.strip()) if isinstance(given, str) else None
    name = normal(name) if ecosystem == PYPI else name
    return Dependency(ecosystem, name, exact[1] if exact else "", place)


def _reader(path: str) -> tuple[str, Callable[[Text], Listed]] | None:
    name = path.rpartition("/")[2].lower()
    if _REQUIREMENTS.search(path[-300:].lower()):
        return PYPI, _requirements
    is_metadata = name == "pkg-info" or path.lower().endswith(".dist-info/metadata")
    return (PYPI, _metadata) if is_metadata else _READERS.get(name)


def _requirement(line: str) -> Listed:
    match = _REQUIREMENT.match(line)
    if "://" in line.partition("@ ")[0].partition(" #")[0]:
        yield "", None
    elif match and match[1][0].isalnum():
        yield match[1], match[2].partition(" --")[0]


def _requirements(text: Text) -> Listed:
    for line in text.data.decode(errors="replace").splitlines():
        if not line.lstrip().startswith(("#", "--", "-i", "-f", "-r", "-c")):
            yield from _requirement(line)


def _metadata(text: Text) -> Listed:
    head = text.data.partition(b"\n\n")[0].decode(errors="replace")
    fields = [(k.lower(), v.strip()) for k, _, v in (x.partition(":") for x in head.split("\n"))]
    if name := dict(fields).get("name"):
        yield name, dict(fields).get("version")
    for key, value in fields:
        if key == "requires-dist" and not re.search(r"\bextra\s*==", value):
            yield from _requirement(value)


def _pyproject(text: Text) -> Listed:
    table = text.table("toml")
    for line in strings_at(table_at(table, "project"), "dependencies"):
        yield from _requirement(line)
    for name, given in table_at(table, "tool", "poetry", "dependencies").items():
        if name != "python":
            yield name, table_at(given).get("version", given)


def _python_lock(text: Text) -> Listed:
    table = text.table("toml")
    for package in map(table_at, (*list_at(table, "package"), *list_at(table, "packages"))):
        if not {"editable", "virtual"} & table_at(package, "source").keys():
            yield str(package.get("name")), package.get("version")


def _pipfile_lock(text: Text) -> Listed:
    for name, package in table_at(text.table(), "default").items():
        yield name, table_at(package).get("version")


def _package(text: Text) -> Listed:
    table = text.table()
    if isinstance(table.get("name"), str) and "version" in table and not table.get("private"):
        yield table["name"], table["version"]
    for key in ("dependencies", "optionalDependencies"):
        yield from table_at(table, key).items()


def _npm_lock(text: Text) -> Listed:
    table = text.table()
    for path, package in table_at(table, "packages").items():
        entry = table_at(package)
        if "node_modules/" in path and not (entry.get("dev") or entry.get("link")):
            yield str(entry.get("name", path.rpartition("node_modules/")[2])), entry.get("version")
    holders = [] if "packages" in table else [table]  # the first version of the format
    while holders:
        for name, package in table_at(holders.pop(), "dependencies").items():
            if not table_at(package).get("dev"):
                holders.append(package)
                yield name, table_at(package).get("version")


def _yarn_lock(text: Text) -> Listed:
    name = None
    for line in text.data.decode(errors="replace").splitlines():
        if line[:1].strip():
            match = re.match(f'"?{_NPM_AT}(?:npm:{_NPM_AT})?(?!workspace:)', line)
            name = match and (match[2] or match[1])
        elif name and line.startswith(("  version ", "  version:")):
            yield name, line[10:].strip(' "')


def _pnpm_lock(text: Text) -> Listed:
    key = r"(?m)^  ['\"]?/?((?:@[\w.-]++/)?[\w.-]++)[@/](\d[a-zA-Z0-9.+-]*+)"
    yield from re.findall(key, text.data.decode(errors="replace"))


def _bun_lock(text: Text) -> Listed:
    for entry in table_at(text.table(), "packages").values():
        if isinstance(entry, list) and entry and (at := re.match(f"{_NPM_AT}(.*)", str(entry[0]))):
            yield at[1], at[2]


_READERS: dict[str, tuple[str, Callable[[Text], Listed]]] = {
    "pyproject.toml": (PYPI, _pyproject),
    "pipfile.lock": (PYPI, _pipfile_lock),
    **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"), (PYPI, _python_lock)),
    "package.json": (NPM, _package),
    **dict.fromkeys(("package-lock.json", "npm-shrinkwrap.json"), (NPM, _npm_lock)),
    "yarn.lock": (NPM, _yarn_lock),
    "pnpm-lock.yaml": (NPM, _pnpm_lock),
    "bun.lock": (NPM, _bun_lock),
}

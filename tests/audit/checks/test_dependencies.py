import json

import pytest

from goosepen.tools.audit.checks import dependencies
from goosepen.tools.audit.findings import NotExamined
from support.audited import results, written

METADATA = """Name: Some_Server
Version: 1.0
Requires-Dist: A.b[x] (==2.0) ; python_version > "3"
Requires-Dist: c>=1
Requires-Dist: pytest==8; extra == 'test'

Name: of the description
"""
REQUIREMENTS = """\ufeff# pinned\r
--index-url https://host.example/simple\r
a==1.2 \\\r
    --hash=sha256:00\r
b==1.*  # a range\r
c @ https://host.example/c.whl\r
-e git+https://me:login@host.example/d.git\r
"""
NPM_LOCK = {
    "": {"name": "top", "version": "1.0.0"},
    "node_modules/a/node_modules/@s/b": {"version": "2.0.0"},
    "node_modules/alias": {"name": "c", "version": "3.0.0"},
    "node_modules/d": {"version": "4.0.0", "dev": True},
}
CASES = {
    "s-1.0.dist-info/METADATA": (METADATA, "a-b=2.0 c= some-server=1.0"),
    "requirements.txt": (REQUIREMENTS, "(a URL)= a=1.2 b= c="),
    "pyproject.toml": ('[project]\ndependencies = ["a==1", "b~=2.0"]', "a=1 b="),
    "uv.lock": ('[[package]]\nname = "a"\nversion = "1"', "a=1"),
    "Pipfile.lock": ({"default": {"a": {"version": "==1"}}}, "a=1"),
    "package.json": (
        {"name": "s", "version": "1.0.0", "dependencies": {"a": "^1.0.0", "b": "npm:c@2.0.0"}},
        "a= c=2.0.0 s=1.0.0",
    ),
    "package-lock.json": ({"packages": NPM_LOCK}, "@s/b=2.0.0 c=3.0.0"),
    "npm-shrinkwrap.json": (
        {"dependencies": {"a": {"version": "1.0.0", "dependencies": {"b": {"version": "2.0.0"}}}}},
        "a=1.0.0 b=2.0.0",
    ),
    "yarn.lock": (
        '"@s/a@^1", "@s/a@^1.1":\n  version "1.2.0"\n"b@npm:^2":\n  version: 2.0.0\n',
        "@s/a=1.2.0 b=2.0.0",
    ),
    "pnpm-lock.yaml": ("packages:\n  '@s/a@1.0.0(b@2.0.0)':\n  /b/2.0.0:\n", "@s/a=1.0.0 b=2.0.0"),
    "bun.lock": ('{"packages": {"a": ["a@1.0.0", ""],},}', "a=1.0.0"),
}


def listed(folder, contents):
    found = results(dependencies.check, written(folder, contents))
    return " ".join(f"{each.name}={each.version}" for each in found)


@pytest.mark.parametrize("name", CASES)
def test_each_format(tmp_path, name):
    assert listed(tmp_path, {name: CASES[name][0]}) == CASES[name][1]


def test_an_installed_version_settles_a_range(tmp_path):
    tree = {
        "package.json": {"dependencies": {"a": "^1", "b": "^1"}},
        "node_modules/a/package.json": {
            "name": "a",
            "version": "1.4.0",
            "optionalDependencies": {"for-windows": "^1"},
        },
        "node_modules/sample/package.json": {"name": "sample", "version": "1.0.0"},
    }
    assert listed(tmp_path, tree) == "a=1.4.0 b= sample=1.0.0"


def test_bad_files_are_named_and_odd_ones_do_no_harm(tmp_path):
    found = results(dependencies.check, written(tmp_path, {"uv.lock": "[", "bun.lock": b"\xff"}))
    assert [type(each) for each in found] == [NotExamined] * 2
    for odd in (None, 1, [[]], {"a": 1}, {"node_modules/a": [], "a": {"version": []}}):
        content = json.dumps(dict.fromkeys(("packages", "dependencies", "default"), odd))
        names = ("package.json", "package-lock.json", "Pipfile.lock", "bun.lock", "yarn.lock")
        found = results(dependencies.check, written(tmp_path, dict.fromkeys(names, content)))
        assert not any(each.version for each in found)

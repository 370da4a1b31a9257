"""goosepen's own files after damage, and the readers of the user's that no library stands for."""

import functools
import shutil
from contextlib import closing, suppress

from fuzz.registry import SAMPLES, scratch, target
from goosepen.base.errors import Refused
from goosepen.helpers.checkpoints import changes, sessions, trees, undone
from goosepen.helpers.checkpoints.store import Damaged, Store, digest
from goosepen.helpers.goose import brought
from goosepen.helpers.guard import formats
from goosepen.plan.extensions import checkouts
from goosepen.plan.supply import repositories, uv_run
from goosepen.plan.supply.wanted import NPM, PYPI
from goosepen.policy import mirror_formats
from goosepen.policy.home import blanking, scripts
from goosepen.policy.key_agents import ssh
from goosepen.tools.export import outputs

STORE = SAMPLES / "v1/checkpoints"
STORE_FILES = sorted(path.relative_to(STORE) for path in STORE.rglob("*") if path.is_file())


@functools.cache
def copy_of_store():
    return shutil.copytree(STORE, scratch("store"), dirs_exist_ok=True)


@functools.cache
def intact():
    store = Store(str(STORE))
    return sessions.read(store, sessions.names(store)[0]), undone.listed(store)


def is_forged(data, original):
    """A fuzzer learns check values from comparisons. Damage does not, and no pen is near."""
    parts = [line.partition(b"\t")[2] for line in data.split(b"\n")]
    parts.append(data.partition(b"\n")[2].removesuffix(b"\n"))
    checks = (digest(part)[:8].encode() for part in parts)
    return any(check in data and check not in original for check in checks)


@target(*(bytes([n]) + (STORE / name).read_bytes() for n, name in enumerate(STORE_FILES)))
def checkpoint_store(data):
    """The first byte chooses a file, and the rest takes its place. Nothing may be misread."""
    name, (whole, undos) = STORE_FILES[sum(data[:1]) % len(STORE_FILES)], intact()
    if is_forged(data[1:], (STORE / name).read_bytes()):
        return
    (copy_of_store() / name).write_bytes(data[1:])
    store = Store(str(copy_of_store()))
    try:
        with store, suppress(Damaged):
            assert undone.listed(store) in ([], undos)
            session = sessions.read(store, whole.name)
            assert set(session.checkpoints) <= set(whole.checkpoints)
            for part in changes.parts(store, session):
                for entry in (each for c in part.changes for each in (c.old, c.new)):
                    if entry and entry.kind == trees.FILE:
                        assert store.get(entry.ref) == (STORE / "objects" / entry.ref).read_bytes()
    finally:
        shutil.copyfile(STORE / name, copy_of_store() / name)


@functools.cache
def position_file():
    """With a batch that a killed export has left."""
    with closing(outputs.File(str(scratch("export") / "first"))) as file:
        file.write(b"event\n", {"a": outputs.Position(10, 1, b"hash", False, b"tail")})
        with file._database as database:
            database.execute("INSERT INTO batch VALUES ('1', 6, ?)", [b"next\n"])
    return (scratch("export") / "first.position").read_bytes()


@target(b"\xcf\x32\xf3", b"\0\x3f\2", b"\x0f\xf0a\x1f\xf8\xff", b"\x3f\xf5\1\x2f\xfe\0\x10\3\7")
def export_position(data):
    """Each three bytes are a place in a real position file, and what to put there."""
    content, folder = bytearray(position_file()), scratch("export")
    for at in range(0, len(data) - 2, 3):
        content[int.from_bytes(data[at : at + 2]) % len(content)] = data[at + 2]
    for path in folder.glob("out*"):
        path.unlink()
    (folder / "out").write_bytes(b"event\n")
    (folder / "out.position").write_bytes(content)
    with suppress(Refused), closing(outputs.File(str(folder / "out"))) as file:
        file.write(b"", {"b": file.position("a")})
    assert (folder / "out").read_bytes().startswith(b"event\n")


@target(
    b"export API_TOKEN='abc123def' # a\nset -gx DB_PASS abc123\n. ${A:-~/b}/{c,d}\n",
    b'{"password": "hunter22"} <token>a1b2c3</token> curl -u a:b1c2 https://u:p4ss@a.test/\n',
    b"for f in ~/.a/*; do source $f; done\nSETUVAR A_KEY:x\n-----BEGIN PRIVATE KEY-----\n-----END",
    b"npmScopes:\n  a:\n    npmRegistryServer: 'https://u:p@a.test'\nregistries: [a, b]\n- c\n",
    b"<settings><mirrors><mirror><url>http://u:p@a.test</url></mirror></mirrors></settings>",
    b'registry "https://a.test"\nrepo.url=https\\://u@a.test\\\n/x\n',
    b'Host a b # c\n  IdentityFile="~/k"\nMatch exec x\n  User b\nInclude none\n',
)
def dotfiles(data):
    for style in (blanking.SETTINGS, blanking.CODE, blanking.SHELL, blanking.ALL_VALUES):
        places = [at for begin, end, _ in blanking.edits(data, style) for at in (begin, end)]
        assert places == sorted(places) and all(0 <= at <= len(data) for at in places)
    blanking.edits_of_script(data)
    scripts.sourced(data)
    scripts.mentioned(data)
    for name in ("maven", "yarn_1", "yaml", "gradle"):
        getattr(mirror_formats, name)(data.decode(errors="replace"))
    if b"/" not in data.lower().partition(b"include")[2]:  # it must read no file of this machine
        (config := scratch("ssh") / "config").write_bytes(data)
        kept = ssh._settings(str(config), str(scratch("ssh")), [])
        assert not {"proxycommand", "setenv"} & {key for key, _ in kept}


@target(
    b"title: a\nprompt: '{{ b }}'\nparameters: [{key: b, default: c}]\n"
    b"extensions:\n- {type: stdio, name: d, cmd: e, args: [1], envs: {F: g}}\n"
    b"retry: {checks: [{command: h}], on_failure: i}\n",
    b'{"hooks": {"Stop": [{"hooks": [{"command": "a"}]}]}, /* b */\n'
    b'"mcpServers": {"c": {"command": "d", "args": ["e"], "env": {}},}}',
    b'{"hooks": {"Stop": [{"hooks": [{"command": "a"}]}]}, "mcpServers": {"paths": ["./a"]}}',
    b'# /// script\n# dependencies = ["a>=1"]\n# ///\n',
    b"uv run --directory=a -w b -m c -- d",
    b"a[b] @ git+https://a.test/c@v1#subdirectory=d&egg=e",
)
def project_files(data):
    files = dict.fromkeys((brought.HOOKS, brought.SERVERS, "plugin.json"), brought.File(data))
    with suppress(Refused):
        brought.programs_of(files)
    (path := scratch("project") / "a.yaml").write_bytes(data)
    if b"/" not in data:  # a recipe may name other files
        brought.recipe(str(path)).description()
    with suppress(Refused):
        checkouts._inline(str(path))
    for form in (formats.watched.AGENT, formats.watched.ZED):
        items = ()
        with suppress(ValueError):
            items = formats.items(form, "a.json", data)
        for item in items:
            formats.is_harmless(form, item)
            formats.is_restraint(form, item)
    text = data.decode(errors="replace")
    with suppress(Refused):
        uv_run.anchored(text.split(" "), "/a")
    for ecosystem in (NPM, PYPI):
        with suppress(Refused):
            repositories.package(ecosystem, text)

"""git's formats, as a pen may have written them."""

import hashlib
import io
import struct
import zlib
from contextlib import closing, suppress

from dulwich.index import read_index

from fuzz.registry import SAMPLES, THEN, scratch, target
from goosepen.helpers import reftable
from goosepen.helpers.checkpoints import rebuildable
from goosepen.helpers.gate import git
from goosepen.helpers.guard import history, indexes, objects
from goosepen.policy import gitconfig, hosts, scopes

OLD, NEW = b"0" * 40, b"1" * 40
TO_OWN_BRANCHES = [hosts.parse("a.test/me/app:push=agent/*", "fuzz")]


def packets(*lines):
    return b"".join(b"%04x%b" % (len(line) + 4, line) for line in lines) + b"0000"


@target(
    packets(b"%b %b refs/heads/agent/a\0 report-status side-band-64k\n" % (OLD, NEW)) + b"PACK",
    packets(b"shallow " + NEW, *(b"%b %b refs/heads/%b" % (NEW, OLD, n) for n in (b"a", b"b/c"))),
    zlib.compress(packets(b"push-cert\0 push-options"), wbits=31),
    b'{"operation": "download", "objects": [{"oid": "a"}]}',
)
def git_push(data):
    git.only_downloads(data)
    with suppress(git.Unreadable):
        git.decoded(data, b"gzip")
    try:
        push = git.push(data)
    except git.Unreadable:
        return
    if push is None:
        return
    assert git.push(data[: len(data) // 2]) in (None, push)  # however it was cut into pieces
    assert git.rejection(push, "no").startswith(b"HTTP/1.1 200 ")
    request = scopes.Request("POST", "/me/app.git/git-receive-pack", updates=push.updates)
    if scopes.allows(TO_OWN_BRANCHES, request):
        for update in push.updates:
            assert update.ref.startswith("refs/heads/agent/") and ".." not in update.ref
    else:
        said = scopes.why_not(TO_OWN_BRANCHES, request, hosts.Target("a.test", 443))
        assert "".join(said).isprintable()


def index(version, *paths, extensions=b""):
    data = b"DIRC" + struct.pack(">II", version, len(paths))
    for path, before in zip(paths, (b"", *paths), strict=False):
        entry = struct.pack(">24xI32xH", 0o100644, len(path))
        if version == 4:
            data += entry + bytes([len(before)]) + path + b"\0"
        else:
            data += entry + path + bytes(8 - (len(entry) + len(path)) % 8)
    if extensions:
        data += extensions + b"EOIE" + struct.pack(">II20x", 24, len(data))
    return data + bytes(20)


@target(
    index(2, b"a/.gi/b", b"lib/node_modules/a"),
    index(4, b"a/./b", b"lib/node_modules/a"),
    index(3, b"a", extensions=b"IEOT" + struct.pack(">4I", 12, 1, 12, 1)),
)
def git_index(data):
    rebuildable.is_tracked("lib/node_modules", data)
    indexes.stays_inside(data, 32)
    if indexes.stays_inside(data, 20) and data[4:8] == b"\0\0\0\2":
        names = []
        with suppress(Exception):  # a second reader, which has no one error for a broken file
            names += (entry.name for entry in read_index(io.BytesIO(data)))
        for name in (name.partition(b"\0")[0] for name in names):
            assert not {b"..", b".git"} & {*name.lower().split(b"/")}


BLOB, TREE = b"hello, pen\n", b"100644 a\0" + bytes(20) + b"40000 b\0" + bytes(20)
BLOB_NAME = hashlib.sha1(b"blob 11\0" + BLOB).digest()
PACK_INDEX = b"\xfftOc\0\0\0\2" + struct.pack(">256I", *(n >= BLOB_NAME[0] for n in range(256)))
BASE = b"\x37" + zlib.compress(b"hello, ", 0)
DELTA = b"\7\13\x90\7\4pen\n"


@target(
    bytes([len(BASE)]) + BASE + bytes([0x69, len(BASE)]) + THEN + DELTA,
    b"\0\x79" + BLOB_NAME + THEN + DELTA,
    b"\0\x3b" + THEN + BLOB,
    THEN + b"blob 11\0" + BLOB,
    THEN + TREE,
)
def git_objects(data):
    """The object's place in a pack, the pack, and a last part that is compressed here."""
    start, _, last = data.partition(THEN)
    folder, name, packed = scratch("git"), BLOB_NAME.hex(), zlib.compress(last, 0)
    for path, content in {
        "pack/a.idx": PACK_INDEX + BLOB_NAME + bytes(4) + start[:1].rjust(4, b"\0"),
        "pack/a.pack": start[1:] + packed,
        f"{name[:2]}/{name[2:]}": packed,
    }.items():
        (file := folder / "objects" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    with closing(objects.Objects(str(folder))) as found:
        assert found.read(name) in (None, (b"blob", BLOB))
    history._member_of(last, b"b", 20)


@target(*(path.read_bytes() for path in sorted(SAMPLES.glob("reftable/reftable/*.ref"))))
def git_reftable(data):
    with suppress(ValueError):
        reftable.refs(data)


@target(
    b'\xef\xbb\xbf# a\r\n[core]\n\tbare\n\tpager = "a \\"b\\" ;" c\\\n d ; e\n',
    b'[remote "a\\\\b.c"] url = x::y\n[branch.Main]\nmerge=\\t\\b\n[user]\nname = A',
    b"[a]\r\r\nb\n[user]\nname = A\\",
    b"[a]\nb\n[user][c]\nd",
)
def git_config(data):
    try:
        settings = gitconfig.parse(text := data.decode(errors="surrogateescape"))
    except ValueError:
        return
    if not all(each.section for each in settings):
        return  # git refuses a key that has no section
    assert gitconfig.parse(gitconfig.render(settings)) == settings
    new, unwanted = gitconfig.Setting("user", None, "email", "a"), settings[:1]
    edited = gitconfig.parse(gitconfig.edit(text, [new], unwanted))
    wanted = [new, *(each for each in settings if each not in unwanted)]
    assert sorted(map(repr, edited)) == sorted(map(repr, wanted))

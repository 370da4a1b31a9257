"""Parses a Seatbelt profile and says what it allows. This is a model, made from public accounts.

Those disagree on two points: whether a later rule or a more exact operation wins, and what
`(deny default)` covers. So a question is answered under each reading, and they must all agree.
"""

import itertools
import os
import re

# Each is in the tables of libsandbox of macOS 14.4.1, as github.com/Protonk/sandbox-boostrap lists
# them in book/graph/mappings/vocab. A name that the compiler does not know stops every pen.
OPERATIONS = """
    default appleevent-send dynamic-code-generation file-clone file-ioctl file-link
    file-map-executable file-mknod file-mount file-read* file-read-data file-read-metadata
    file-read-xattr file-test-existence file-write* file-write-create file-write-data
    file-write-flags file-write-mode file-write-owner file-write-setugid file-write-times
    file-write-unlink file-write-xattr hid-control iokit-get-properties iokit-open-user-client
    ipc-posix-sem* ipc-posix-sem-create ipc-posix-sem-open ipc-posix-shm* ipc-posix-shm-read-data
    ipc-posix-shm-write-data ipc-sysv-msg ipc-sysv-sem ipc-sysv-shm job-creation lsopen
    mach-lookup mach-priv* mach-priv-task-port mach-register mach-task-inspect mach-task-name
    mach-task-read network-bind network-inbound network-outbound nvram* nvram-get process-exec*
    process-fork process-info* process-info-listpids process-info-pidinfo pseudo-tty signal
    sysctl-read sysctl-write system-debug system-fcntl system-kext-load system-socket
    user-preference-read user-preference-write""".split()  # noqa: SIM905
# Likewise. `path` is written literal, subpath or regex, and a name may have -prefix after it.
NAMED = (
    *("global-name", "xpc-service-name", "sysctl-name", "ipc-posix-name", "control-name"),
    "extension",
)
SYMBOLS = {
    "target": ("self", "same-sandbox"),
    "vnode-type": ("DIRECTORY",),
    "socket-domain": ("AF_UNIX", "AF_SYSTEM"),
}
NUMBERED = ("ioctl-command", "fcntl-command", "socket-protocol")
MAYBE_OPEN = (
    *("process-info", "mach-priv", "mach-task", "nvram", "iokit-get", "system-debug"),
    *("system-fcntl", "file-map", "file-test", "file-link", "file-clone", "file-ioctl", "dynamic"),
    *("file-write-mode", "file-write-flags", "file-write-times"),
)
MOST_BYTES_IN_A_RULE = 65535
_TOKEN = re.compile(r'\s*(?:([()])|(#?"[^"\\\n]*")|([\w*-]+))')


def parse(text):
    stack, at, text = [[]], 0, text.rstrip()
    while at < len(text):
        token = _TOKEN.match(text, at)
        assert token, f"cannot read {text[at : at + 40]!r}"
        at, (bracket, string, word) = token.end(), token.groups()
        if bracket == "(":
            stack.append([])
        else:
            done = stack.pop() if bracket else string or word
            stack[-1].append(done)
    (forms,) = stack
    return forms


class Sandbox:
    def __init__(self, text, parameters):
        self.text, self.parameters = text, dict(parameters)
        assert len(self.parameters) == len(parameters), "a parameter is given twice"
        version, *forms = parse(text)
        assert (version, forms[0]) == (["version", "1"], ["deny", "default"])
        self._rules = []
        for verb, *rest in forms:
            names = list(itertools.takewhile(lambda part: isinstance(part, str), rest))
            assert verb in ("allow", "deny") and names and set(names) <= set(OPERATIONS), names
            self._size = 0
            tests = [self._filter(*each) for each in rest[len(names) :]]
            assert self._size < MOST_BYTES_IN_A_RULE
            self._rules += [(name, verb == "allow", tests) for name in names]

    def allows(self, operation, path=None, **facts):
        """`facts` are named as the filters are. `remote` and `local` are (protocol, place)."""
        assert operation in OPERATIONS
        facts = {name.replace("_", "-"): value for name, value in facts.items()} | {"path": path}
        matching = [
            (len(name), bool(tests), index, allow)
            for index, (name, allow, tests) in enumerate(self._rules)
            if name == operation or (name.endswith("*") and operation.startswith(name[:-1]))
            if not tests or any(test(facts) for test in tests)
        ]
        if matching:
            answers = {matching[-1][-1], max(matching)[-1]}
        else:
            answers = {False, operation.startswith(MAYBE_OPEN) or "xpc-service-name" in facts}
        assert len(answers) == 1, f"the readings differ on {operation} {facts}"
        return answers.pop()

    def on_file(self, operation, path, *, follow=True, **facts):
        """As the kernel asks: about each link and the path through it, then the real path."""
        real, names = "/", os.fspath(path).split("/")
        while names:
            step = os.path.normpath(os.path.join(real, names.pop(0)))
            if os.path.islink(step) and (names or follow):
                spelled = os.path.normpath(os.path.join(step, *names))
                asked = [("file-read-metadata", step), ("file-test-existence", spelled)]
                if not all(itertools.starmap(self.allows, asked)):
                    return False
                target = os.readlink(step)
                real, names = "/" if target.startswith("/") else real, target.split("/") + names
            else:
                real = step
        kind = "DIRECTORY" if os.path.isdir(real) else "OTHER"
        return self.allows(operation, real, vnode_type=kind, **facts)

    def reads(self, path):
        return self.on_file("file-read-data", path)

    def writes(self, path):
        return self.on_file(f"file-write-{'data' if os.path.exists(path) else 'create'}", path)

    def removes(self, path):
        """Renaming it asks the same."""
        return self.on_file("file-write-unlink", path, follow=False)

    def connects(self, place, protocol="tcp"):
        if isinstance(place, tuple):
            return self.allows("network-outbound", remote=(protocol, place))
        return self.allows("network-outbound", remote=("unix-socket", os.path.realpath(place)))

    def listens(self, place):
        local = ("tcp", place) if isinstance(place, tuple) else ("unix-socket", str(place))
        return all(self.allows(each, local=local) for each in ("network-bind", "network-inbound"))

    def looks_up(self, service):
        return self.allows("mach-lookup", global_name=service)

    def _string(self, part):
        if isinstance(part, list):
            assert part[0] == "param" and len(part) == 2
            value = self.parameters[self._string(part[1])]
        else:
            assert part[0] == '"'
            value = part[1:-1]
        self._size += len(value)
        return value

    def _filter(self, kind, *arguments):
        if kind == "require-all":
            parts = [self._filter(*each) for each in arguments]
            return lambda facts: all(part(facts) for part in parts)
        if kind in ("remote", "local"):
            return self._address(kind, *arguments)
        (argument,) = arguments
        if kind in ("literal", "subpath"):
            assert isinstance(argument, list), "a path must be a parameter"
            path = self._string(argument).lower()  # Seatbelt ignores case
            assert path == os.path.normpath(path) and path.startswith("/"), path
            below = path.rstrip("/") + "/" if kind == "subpath" else "\0"
            return lambda f: (seen := (f["path"] or "").lower()) == path or seen.startswith(below)
        if kind == "regex":
            assert argument.startswith('#"')
            return lambda facts: bool(re.search(argument[2:-1], facts["path"] or ""))
        if (name := kind.removesuffix("-prefix")) in NAMED:
            text = self._string(argument)
            if name == kind:
                return lambda facts: facts.get(name) == text
            return lambda facts: name in facts and facts[name].startswith(text)
        if kind in NUMBERED:
            number = int(argument)
            return lambda facts: facts.get(kind) == number
        assert argument in SYMBOLS[kind]
        return lambda facts: facts.get(kind) == argument

    def _address(self, end, protocol, where=None):
        if protocol == "unix-socket":
            path = self._filter(*where)
            return lambda f: (at := f.get(end, [0]))[0] == protocol and path({"path": at[1]})
        protocols = {"ip": ("tcp", "udp"), "tcp": ("tcp",)}[protocol]
        host, port = self._string(where).split(":") if where else ("*", "*")
        assert host in ("*", "localhost")  # the compiler takes no other

        def test(facts):
            used, place = facts.get(end, (None, None))
            return (
                used in protocols
                and (host == "*" or place[0] in ("127.0.0.1", "::1"))
                and port in ("*", str(place[1]))
            )

        return test

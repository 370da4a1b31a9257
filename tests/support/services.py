"""Package registries and git servers for `hosts.Network`. Each has one package, `greet`."""

import base64
import hashlib
import io
import json
import shutil
import zipfile

from support.hosts import Handler
from support.packages import npm_package, tarball, wheel
from support.sandbox import need

WHEEL = "greet-1.0-py3-none-any.whl"
CRATE = {
    "greet-1.0.0/Cargo.toml": '[package]\nname = "greet"\nversion = "1.0.0"\n',
    "greet-1.0.0/src/lib.rs": "// hello\n",
}
POM = (
    "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId>"
    "<artifactId>greet</artifactId><version>1.0</version><packaging>pom</packaging></project>"
)


def login(request):
    """What a request's Authorization header holds, with Basic decoded."""
    kind, _, value = request.headers.get("Authorization", "").partition(" ")
    return base64.b64decode(value).decode() if kind == "Basic" else value


def guarded(respond, token):
    """A handler that, if there is a `token`, wants it for everything outside /files."""

    class Guarded(Handler):
        def respond(self, request):
            if token and token not in login(request) and not request.path.startswith("/files/"):
                self.reply("", 401, {"WWW-Authenticate": 'Basic realm="test"'})
            else:
                self.reply(*respond(request))

    return Guarded


def registry(net, host, token=None):
    """For pip at /simple, npm at /, cargo's sparse form at /crates, Go at /go and Maven at /m2."""
    files, crate = f"https://{host}/files", tarball(CRATE)
    package = npm_package("greet", {"index.js": "// hello\n"})
    dist = {"tarball": f"{files}/greet.tgz", "shasum": hashlib.sha1(package).hexdigest()}
    release = {"name": "greet", "version": "1.0.0", "dist": dist}
    entry = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}}
    with zipfile.ZipFile(module := io.BytesIO(), "w") as archive:
        archive.writestr("a.test/greet@v1.0.0/greet.go", "package greet // hello\n")
    pages = {
        "/simple/greet/": f'<!DOCTYPE html><a href="{files}/{WHEEL}">{WHEEL}</a>',
        f"/files/{WHEEL}": wheel("greet", {"greet.py": "# hello\n"}),
        "/greet": json.dumps(
            {"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
        ),
        "/files/greet.tgz": package,
        "/crates/config.json": json.dumps({"dl": files}),
        "/crates/gr/ee/greet": json.dumps(entry | {"cksum": hashlib.sha256(crate).hexdigest()}),
        "/files/greet/1.0.0/download": crate,
        "/-/npm/v1/security/advisories/bulk": "{}",
        "/go/a.test/greet/@v/v1.0.0.info": '{"Version": "v1.0.0"}',
        "/go/a.test/greet/@v/v1.0.0.mod": "module a.test/greet\n",
        "/go/a.test/greet/@v/v1.0.0.zip": module.getvalue(),
        "/m2/test/greet/1.0/greet-1.0.pom": POM,
    }

    def respond(request):
        kind = "text/html" if request.path.startswith("/simple/") else "application/octet-stream"
        found = request.path in pages
        return pages.get(request.path, ""), 200 if found else 404, {"Content-Type": kind}

    return net.serve(host, 443, guarded(respond, token), tls=True)


def repository(net):
    net.need("git")
    folder = net.file(net.outside / "greet/README", "hello\n").parent
    net.must("git init -qb main && git add -A && git commit -qm first", cwd=folder)
    return folder


def git_over_https(net, host, token=None):
    """Serves one repository at every path, with git's own upload-pack."""
    pack = ["git", "upload-pack", "--stateless-rpc", repository(net)]

    def respond(request):
        if request.method == "GET":
            references = net.must([*pack, "--advertise-refs"], text=False)
            body, kind = b"001e# service=git-upload-pack\n0000" + references, "advertisement"
        else:
            body, kind = net.must(pack, input=request.body, text=False), "result"
        return body, 200, {"Content-Type": f"application/x-git-upload-pack-{kind}"}

    return net.serve(host, 443, guarded(respond, token), tls=True)


def git_backend(net, host, token, names):
    """git's own http-backend, with a repository at each of `names`, in `net.outside`/git."""
    root, first = net.folder(net.outside / "git"), repository(net)
    for name in names:
        net.must(["git", "clone", "-q", "--bare", "--no-local", first, root / f"{name}.git"])
        net.must("git config receive.advertisePushOptions true", cwd=root / f"{name}.git")

    def respond(request):
        path, _, query = request.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        done = net.bare(["git", "http-backend"], input=request.body, text=False, env=variables)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return body, int(headers.pop("Status", "200")[:3]), headers

    return net.serve(host, 443, guarded(respond, token), tls=True)


def sshd(net, host):
    """A real sshd for the user `tester`, known to ~/.ssh. Returns the key that it accepts."""
    program = need(shutil.which("sshd", path=f"{net.env['PATH']}:/usr/sbin:/sbin"), "sshd")
    keys = net.folder(net.home / ".ssh")
    for name in ("id_ed25519", "server"):
        net.must([net.need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", keys / name])
    net.file(keys / "known_hosts", f"{host} {(keys / 'server.pub').read_text()}")
    settings = f"HostKey {keys}/server\nAuthorizedKeysFile {keys}/id_ed25519.pub\nStrictModes no\n"
    command = [program, "-i", "-e", "-f", net.file(keys / "sshd_config", settings)]
    if net.uid == 0:  # root's sshd needs this folder; the mount is the network's own
        net.configure("near", "[ -d /run/sshd ] || { mount -t tmpfs none /run; mkdir /run/sshd; }")

    def attend(connection, *_):
        connection.setblocking(True)
        net.bare(command, stdin=connection, stdout=connection)

    net.serve(host, 22, attend)
    return keys / "id_ed25519"

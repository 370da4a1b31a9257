"""A Python index, an npm registry and a stand-in for OSV, on one loopback port.

with Registry() as registry:
    registry.serve_reference_servers()
    registry.python("greet", "1.0", "print('hello')")
    box.env |= registry.env
"""

import base64
import hashlib
import io
import json
import re
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from support.packages import npm_package, tarball
from support.sandbox import TOOLS, need

SERVERS = TOOLS / "servers"  # made by scripts/test

_BACKEND = """\
import os, shutil
{build}
def build_wheel(folder, config_settings=None, metadata_directory=None):
    return os.path.basename(shutil.copy({wheel!r}, folder))
"""
_PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


class Registry:
    def __init__(self, tls=None):
        """`tls` is a server's SSLContext for 127.0.0.1."""
        self.files = {}  # by name: bytes, or a path
        self.releases = {}  # npm's, by name and version
        self.tags = {}  # npm's, by name
        self.malware = {}  # an advisory's id, by name and version, or by commit
        self.repositories = {}  # the folders of git repositories, by name
        self.login = None  # the Authorization header that all but OSV demand
        self.osv = self._advisories  # from a query to an answer: a document, bytes or a status
        self.before = lambda path: None  # called for each request, in its thread
        self.requests, self.queries, self.logins = [], [], []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.socket.listen(256)
        self._server.registry = self
        self._server.handle_error = lambda *_: None  # a client that went away
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.env = {
            "PIP_CONFIG_FILE": "/dev/null",
            "PIP_INDEX_URL": f"{self.url}/simple",
            "npm_config_registry": f"{self.url}/npm/",
            "npm_config_globalconfig": "/dev/null",
            "OSV_ENDPOINT": f"{self.url}/osv",
        }
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def serve_reference_servers(self):
        """mcp-server-time, mcp-server-git and @modelcontextprotocol/server-filesystem."""
        wheels, tarballs = list(SERVERS.glob("wheels/*.whl")), list(SERVERS.glob("tarballs/*.tgz"))
        need(wheels and tarballs, "the reference servers, which scripts/test installs")
        self.files |= {path.name: path for path in wheels}
        for path in tarballs:
            self.add_tarball(path.read_bytes())

    def python(self, name, version, source="", *, programs=None, metadata="", build=None, plain=""):
        """A package whose programs run `source`. With `build`, which is code to run while it is
        built, there is only a source archive. `plain` is code that an audit can read."""
        module = name.replace("-", "_")
        stem, info = f"{module}-{version}", f"{module}-{version}.dist-info"
        scripts = "".join(
            f"{p} = {module}:main\n" for p in ([name] if programs is None else programs)
        )
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}"
        files = {
            f"{module}.py": f"def main():\n    exec({source!r}, {{}})\n{plain}",
            f"{info}/METADATA": metadata,
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        wheel, buffer = f"{stem}-py3-none-any.whl", io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
        if build is None:
            self.files[wheel] = buffer.getvalue()
            return
        build = f"open({wheel!r}, 'wb').write({buffer.getvalue()!r})\n{build}"
        sources = {
            "pyproject.toml": _PROJECT,
            "backend.py": _BACKEND.format(build=build, wheel=wheel),
        }
        self.files[f"{stem}.tar.gz"] = tarball({f"{stem}/{k}": v for k, v in sources.items()})

    def commit(self, folder, files, tag=None):
        """To the repository in `folder`, which is served under that folder's name."""

        def git(*words):
            command = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@b.invalid"]
            return subprocess.check_output([*command, *words], text=True).strip()

        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        git("init", "-q", "-b", "main")
        git("add", "-A")
        git("commit", "-q", "-m", "a change")
        if tag:
            git("tag", "-a", "-m", "a release", tag)
        self.repositories[folder.name] = folder / ".git"
        return git("rev-parse", "HEAD")

    def python_sources(self, name, source, **more):
        """The files of a checkout that builds with no download."""
        self.python(name, "1.0", source, build="", **more)
        with tarfile.open(fileobj=io.BytesIO(self.files.popitem()[1])) as archive:
            return {
                m.name.partition("/")[2]: archive.extractfile(m).read().decode() for m in archive
            }

    def node(self, name, version, source="", *, files=None, **manifest):
        """A package whose program runs `source`. The last one added is `latest`."""
        files = {"main.js": f"#!/usr/bin/env node\n{source}\n"} | (files or {})
        self.add_tarball(
            npm_package(name, files, **{"version": version, "bin": "main.js"} | manifest)
        )

    def add_tarball(self, data):
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            member = next(m for m in archive if m.name.split("/")[1:] == ["package.json"])
            manifest = json.load(archive.extractfile(member))
        name, version = manifest["name"], manifest["version"]
        file = f"{name.replace('/', '+')}-{version}.tgz"
        digest = base64.b64encode(hashlib.sha512(data).digest()).decode()
        dist = {"tarball": f"{self.url}/files/{file}", "integrity": f"sha512-{digest}"}
        self.files[file] = data
        self.releases.setdefault(name, {})[version] = manifest | {"dist": dist}
        self.tags.setdefault(name, {})["latest"] = version

    def _advisories(self, query):
        key = query.get("commit") or (query["package"]["name"], query.get("version"))
        found = self.malware.get(key)
        return {"vulns": [{"id": found, "summary": "A harmless test entry"}]} if found else {}

    def page(self, path):
        """The content type and body, or None."""
        _, kind, name = [*unquote(path).split("/", 2), ""][:3]
        if kind == "files" and name in self.files:
            file = self.files[name]
            return "application/octet-stream", file if isinstance(
                file, bytes
            ) else file.read_bytes()
        if kind == "npm" and name in self.releases:
            document = {"name": name, "dist-tags": self.tags[name], "versions": self.releases[name]}
            return "application/json", json.dumps(document).encode()
        start = re.sub(r"[-_.]+", "_", name.strip("/")).lower() + "-"
        files = [f for f in self.files if f.lower().startswith(start) and not f.endswith(".tgz")]
        if kind == "simple" and files:
            links = "".join(f'<a href="/files/{file}">{file}</a>\n' for file in files)
            return "text/html", f"<!DOCTYPE html>\n{links}".encode()
        return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        registry = self._note()
        if self._is_served_otherwise(registry):
            return
        page = registry.page(self.path)
        self._reply(*((200, *page) if page else (404, "application/json", b"{}")))

    do_HEAD = do_GET

    def do_POST(self):
        registry = self._note()
        if self.path != "/osv" and self._is_served_otherwise(registry):
            return
        registry.queries.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        answer = registry.osv(registry.queries[-1])
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self._reply(answer if isinstance(answer, int) else 200, "application/json", body)

    def _is_served_otherwise(self, registry):
        """With a demand for the login, or by git."""
        refused = registry.login and self.headers["Authorization"] != registry.login
        if not (refused or self.path.startswith("/git/")):
            return False
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        path, _, query = self.path.partition("?")
        _, _, name, rest = [*path.split("/", 3), "", ""][:4]
        if refused or name not in registry.repositories:
            self._reply(401 if refused else 404, "application/json", b"{}")
            return True
        variables = {
            "PATH": "/usr/bin:/bin",
            "GIT_PROJECT_ROOT": str(registry.repositories[name]),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": f"/{rest}",
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=variables, stdout=-1)
        head, _, answer = done.stdout.partition(b"\r\n\r\n")
        self._reply(200, re.search(r"Content-Type: (\S+)", head.decode())[1], answer)
        return True

    def _note(self):
        registry = self.server.registry
        registry.requests.append(self.path)
        registry.logins += self.headers.get_all("Authorization", [])
        registry.before(self.path)
        return registry

    def _reply(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        if status == 401:
            self.send_header("WWW-Authenticate", 'Basic realm="tests"')
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass

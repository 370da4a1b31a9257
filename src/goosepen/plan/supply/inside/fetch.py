"""Runs in a pen that reaches only the registry. Saves one release's archive, and prints its name.

pip is not used, since it runs an sdist's setup.py even to download it.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import platform
import re
import sys
import urllib.request
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urldefrag, urljoin, urlsplit

SECONDS = 60  # of silence
MOST_BYTES = 512 << 20
SOURCES = (".tar.gz", ".zip", ".tar.bz2")
LOGINS: dict[str, str] = {}  # an Authorization header with a stand-in, by //HOST/PATH


class Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found += [value for key, value in attrs if (tag, key) == ("a", "href") and value]


def main() -> None:
    settings = json.loads(Path(__file__).with_name("settings.json").read_bytes())
    LOGINS.update({k: os.path.expandvars(v) for k, v in settings.get("logins", {}).items()})
    find = of_npm if sys.argv[1] == "npm" else of_pypi
    version, url, ending, (algorithm, expected) = find(settings)
    data = read(url)[0]
    if algorithm and hashlib.new(algorithm, data).hexdigest() != expected:
        sys.exit(f"the archive does not have the {algorithm} that the registry lists")
    Path(settings["folder"], "archive").write_bytes(data)
    print(version, ending, sep="\n")


def of_npm(settings: dict[str, Any]) -> tuple[str, str, str, tuple[str, str]]:
    name, asked = settings["name"], settings["version"]
    url = f"{settings['registry'].rstrip('/')}/{quote(name, safe='@')}"
    document = json.loads(read(url, "application/vnd.npm.install-v1+json, application/json")[0])
    version = document.get("dist-tags", {}).get(asked, asked)
    if version not in document["versions"]:
        sys.exit(f"the registry has no {name}@{asked}")
    dist = document["versions"][version]["dist"]
    algorithm, _, digest = (dist.get("integrity") or "").partition(" ")[0].partition("-")
    listed = (algorithm, base64.b64decode(digest).hex()) if digest else ("", "")
    if dist.get("shasum") and not digest:
        listed = ("sha1", dist["shasum"])
    return version, followed(url, dist["tarball"]), ".tgz", listed


def of_pypi(settings: dict[str, Any]) -> tuple[str, str, str, tuple[str, str]]:
    name, version = settings["name"], settings["version"]
    pages = [f"{index.rstrip('/')}/{name}/" for index in settings["indexes"]]
    for page in map(take_login, (*settings["listings"], *pages)):
        found = [url for url in listed(page) if is_release(file_name(url), name, version)]
        if found:
            url, fragment = urldefrag(min(found, key=lambda url: rank(file_name(url))))
            ending = next(end for end in (".whl", *SOURCES) if file_name(url).endswith(end))
            algorithm, _, digest = fragment.partition("=")
            return version, url, ending, (algorithm if digest else "", digest.lower())
    sys.exit(f"the index has no {name}=={version}")


def take_login(url: str) -> str:
    """Moves a URL's login, which urllib would take for its host, to LOGINS."""
    login, at, host = urlsplit(url).netloc.rpartition("@")
    if not at:
        return url
    encoded = base64.b64encode(unquote(os.path.expandvars(login)).encode())
    LOGINS[f"//{host}/"] = f"Basic {encoded.decode()}"
    return url.replace(login + at, "", 1)


def listed(page: str) -> Iterator[str]:
    if page.startswith(("/", "file:")):
        path = Path(unquote(urlsplit(page).path) if page.startswith("file:") else page)
        path = path / "index.html" if (path / "index.html").exists() else path
        if not path.is_file():
            yield from (each.as_uri() for each in sorted(path.glob("*")))
            return
        page = path.as_uri()
    try:
        data, page = read(page, "text/html")
    except HTTPError as error:
        if error.code != 404:
            raise
        return
    links = Links()
    links.feed(data.decode(errors="replace"))
    yield from (followed(page, link) for link in links.found)


def followed(page: str, link: str) -> str:
    """Only a local index may name a local file."""
    url = urljoin(page, link)
    if urlsplit(url).scheme == "file" != urlsplit(page).scheme:
        sys.exit("the registry names a file on this machine")
    return url


def file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def is_release(file: str, name: str, version: str) -> bool:
    spelled = "[-_.]+".join(map(re.escape, name.split("-")))
    endings = "|".join(map(re.escape, SOURCES))
    found = re.fullmatch(rf"{spelled}-([^-]+?)(-.+\.whl|{endings})", file, re.IGNORECASE)
    return found is not None and plain(found[1]) == plain(version)


def plain(version: str) -> str:
    return re.sub(r"(\.0)+$", "", re.sub(r"\b0+(?=\d)", "", version.lower()))


def rank(file: str) -> tuple[bool, ...]:
    """What an installer would take here comes first."""
    system = "macosx" if sys.platform == "darwin" else "manylinux"
    native = system in file and (platform.machine() in file or "universal2" in file)
    python = "-cp{}{}-".format(*sys.version_info) in file or "-abi3-" in file or "-none-" in file
    fits = file.endswith("-any.whl") or (file.endswith(".whl") and native and python)
    return not fits, not (fits and native), file.endswith(".whl") and not fits, not native


def read(url: str, accept: str = "*/*") -> tuple[bytes, str]:
    request = urllib.request.Request(url, headers={"Accept": accept, "User-Agent": "goosepen"})
    for place in sorted(LOGINS, key=len):
        if url.partition(":")[2].startswith(place):
            request.add_unredirected_header("Authorization", LOGINS[place])
    with urllib.request.urlopen(request, timeout=SECONDS) as response:
        data = response.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            sys.exit(f"the download is larger than the limit of {MOST_BYTES >> 20} MiB")
        return data, response.url


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        missing = isinstance(error, HTTPError) and error.code == 404
        sys.exit("the registry does not have it" if missing else str(error))
    except Exception as error:  # its text may quote the URL
        sys.exit(f"the registry's answer was not understood ({type(error).__name__})")

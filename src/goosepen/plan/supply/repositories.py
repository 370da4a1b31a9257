"""Packages that come from a git repository.

The name of such a package is its URL, so that it never passes for the registry's package of a like
name. Its version is a commit, and its range is a branch or a tag.
"""

import re
from urllib.parse import parse_qsl

from goosepen.base.errors import Refused
from goosepen.plan.supply.wanted import GIT, NPM, Package, is_commit, is_name, normal

_PART = r"[\w~+][\w~+.-]*"
_URL = rf"git\+https?://[\w.-]+(?::\d+)?(?:/{_PART})+"
_REF = r"\w[\w./+-]*"
_EXTRAS = r"\[[\w., -]+\]"
_OF_PYPI = re.compile(
    rf"(?:(?P<name>\w[\w.-]*) *(?P<extras>{_EXTRAS})? *@ *)?(?P<url>{_URL})/?"
    rf"(?:@(?P<ref>{_REF}))?(?:#(?P<fragment>[\w./=&,\[\]-]+))?(?:@(?P<commit>[0-9a-f]{{40}}))?",
    re.ASCII,
)
_OF_NPM = re.compile(rf"(?P<url>{_URL})/?(?:[#@](?P<ref>{_REF}))?", re.ASCII)
_FORGES = {"github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org"}
_LONGEST = 500


def package(ecosystem: str, text: str) -> Package | None:
    """None if `text` names no repository. No error quotes it, since a URL can hold a login."""
    text = _spelled_out(text) if ecosystem == NPM else text
    if GIT not in text:
        return None
    pattern = _OF_NPM if ecosystem == NPM else _OF_PYPI
    if len(text) > _LONGEST or not (found := pattern.fullmatch(text)):
        raise _refusal(text)
    parts = found.groupdict()
    fragment = dict(parse_qsl(parts.get("fragment") or ""))
    egg, _, listed = fragment.get("egg", "").partition("[")
    extras = (parts.get("extras") or listed).strip("[]").replace(",", " ").split()
    kept = []
    if folder := fragment.get("subdirectory", "").strip("/"):
        if not re.fullmatch(rf"{_PART}(?:/{_PART})*", folder):
            raise _refusal(text)
        kept.append(f"subdirectory={folder}")
    if extras:  # pip takes extras only after a name
        if not all(map(is_name, (name := parts.get("name") or egg, *extras))):
            raise _refusal(text)
        kept.append(f"egg={normal(name)}")
    named = Package(
        found["url"] + (f"#{'&'.join(kept)}" if kept else ""),
        extras=tuple(sorted(set(map(normal, extras)))),
    )
    ref = parts.get("commit") or found["ref"] or ""
    return named.replace(version=ref) if is_commit(ref) else named.replace(range=ref)


def url_of(package: Package) -> str:
    """As git takes it."""
    return package.name.removeprefix(GIT).partition("#")[0]


def shelf_name(package: Package) -> str:
    import hashlib  # a lookup of any other package is spared this

    return (
        f"{GIT}{package.short_name[:64]}+{hashlib.sha256(package.name.encode()).hexdigest()[:16]}"
    )


def _spelled_out(text: str) -> str:
    """npm's `github:OWNER/NAME`, and a forge's own address."""
    forge, _, path = text.partition(":")
    if forge in _FORGES:
        return f"git+https://{_FORGES[forge]}/{path}"
    is_forge = any(text.startswith(f"https://{host}/") for host in _FORGES.values())
    return GIT + text if is_forge and text.partition("#")[0].count("/") == 4 else text


def _refusal(text: str) -> Refused:
    if re.search(r"git\+https?://[^/]*@", text):
        return Refused("cannot pin a git URL that has a login in it; move the login to ~/.netrc")
    if "git+ssh:" in text:
        return Refused(
            "cannot pin a git+ssh URL, since an install is not given your SSH keys; use the "
            "repository's git+https URL, with its login in ~/.netrc"
        )
    return Refused(
        "cannot pin that git URL; write git+https://HOST/PATH, and a branch, a tag or a commit "
        "after it if you want one"
    )

"""Maven's mirrors, and the repositories of its active profiles."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from goosepen.policy.presets.user import Registry, User

_PUBLIC_ID = "central"


def registries(user: User) -> Iterator[Registry]:
    paths = [f"{user.home}/.m2/settings.xml"]
    if install := user.prefix_of("mvn") or user.variable("MAVEN_HOME"):
        paths.append(f"{install}/conf/settings.xml")
    files = {path: _parse(text, path, user) for path in paths if (text := user.text(path))}
    active = {
        (name.text or "").strip()
        for root in files.values()
        for name in root.iterfind("{*}activeProfiles/{*}activeProfile")
    }
    for path, root in files.items():
        for mirror in root.iterfind("{*}mirrors/{*}mirror"):
            if _text(mirror, "blocked") != "true":
                of = {word.strip() for word in _text(mirror, "mirrorOf").split(",")}
                replaces = bool(of & {_PUBLIC_ID, "*", "external:*"}) and f"!{_PUBLIC_ID}" not in of
                yield Registry(_url(mirror, user), path, replaces)
        for profile in root.iterfind("{*}profiles/{*}profile"):
            by_default = _text(profile, "activation/{*}activeByDefault") == "true"
            if by_default or _text(profile, "id") in active:
                for kind in ("repository", "pluginRepository"):
                    for each in profile.iterfind(f"*/{{*}}{kind}"):
                        yield Registry(_url(each, user), path, _text(each, "id") == _PUBLIC_ID)


def _parse(text: str, path: str, user: User) -> Element:
    try:
        return ElementTree.fromstring(text.strip())
    except ElementTree.ParseError:
        raise user.broken(path, "valid XML") from None


def _text(element: Element, name: str) -> str:
    return element.findtext(f"{{*}}{name}", "").strip()


def _url(element: Element, user: User) -> str:
    return re.sub(r"\$\{env\.(\w+)\}", lambda found: user.variable(found[1]), _text(element, "url"))

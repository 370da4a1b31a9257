"""Go's module proxies and its checksum database. `direct` could be any host, so it grants none."""

from collections.abc import Iterator

from goosepen.policy.presets import public
from goosepen.policy.presets.user import Registry, User


def registries(user: User) -> Iterator[Registry]:
    path = user.variable("GOENV") or f"{user.config}/go/env"
    lines = (line.partition("=") for line in user.text(path).split("\n"))
    stored = {name.strip(): value.strip() for name, _, value in lines}

    def setting(name: str) -> tuple[str, str]:
        return (user.variable(name), name) if user.variable(name) else (stored.get(name, ""), path)

    proxies, where = setting("GOPROXY")
    for proxy in proxies.replace("|", " ").replace(",", " ").split():
        if proxy in ("direct", "off"):
            yield Registry("", where, replaces=True)
            break
        yield Registry(_url(proxy), where, replaces=True)

    database, where = setting("GOSUMDB")  # NAME[+KEY] [URL]
    if not database:
        yield from (Registry(_url(h), "Go's default GOSUMDB") for h in public.HOSTS["go checksums"])
    elif database != "off":
        name, *url = database.split()
        yield Registry(_url(url[0] if url else name.partition("+")[0]), where)


def _url(text: str) -> str:
    return text if ":/" in text or text.startswith("/") else f"https://{text}"

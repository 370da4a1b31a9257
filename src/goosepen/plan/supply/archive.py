"""One release's archive, fetched in a pen that reaches only the registry. None of it is run."""

import os
from dataclasses import replace

from goosepen.base.errors import Refused
from goosepen.plan.supply import choosing, npm, order, pens, pypi, runtimes
from goosepen.plan.supply.installer import registry_hosts, user_of
from goosepen.plan.supply.logins import Logins, without_login
from goosepen.plan.supply.order import Order
from goosepen.plan.supply.wanted import NPM, Wanted, is_version
from goosepen.policy.presets import npm as npm_settings
from goosepen.policy.presets import public
from goosepen.policy.sources import Sources

FETCH_SECONDS = 600
_ENDINGS = (".whl", ".tgz", ".tar.gz", ".tar.bz2", ".zip")


def fetch(wanted: Wanted, sources: Sources, folder: str) -> tuple[str, str]:
    """Into the real, empty `folder`. Returns the version, and the path of the archive."""
    asked = order.of(wanted, sources)
    try:
        if wanted.packages[0].is_repository:
            raise Refused("it is a git repository; clone it, and name the folder")
        job = _of_npm(asked) if wanted.ecosystem == NPM else _of_pypi(asked)
        job = job.doing(wanted.ecosystem, FETCH_SECONDS, name=wanted.name, folder=folder)
        said = pens.run(asked, replace(job, writes=folder)).checked()
        if len(said) != 2 or not is_version(said[0]) or said[1] not in _ENDINGS:
            raise Refused("the registry gave no usable version")
        if os.path.islink(saved := f"{folder}/archive") or not os.path.isfile(saved):
            raise Refused("the registry gave no archive")
    except Refused as error:
        raise Refused(f"cannot fetch {wanted}: {error}") from None
    os.rename(saved, path := f"{folder}/{wanted.name.rpartition('/')[2]}-{said[0]}{said[1]}")
    return said[0], path


def _of_npm(asked: Order) -> pens.Job:
    python, package = runtimes.own_python(asked), asked.wanted.packages[0]
    hosts, given = registry_hosts(asked), npm_settings.in_force(user_of(asked))
    scope = f"{package.name.partition('/')[0]}:registry"
    registry = given.get(scope) or given.get("registry") or f"https://{public.HOSTS['npm'][0]}"
    is_tag = not package.range or package.range.isalpha()
    version = package.range or "latest"
    if not is_tag:
        version = choosing.exact(asked, npm.installer(asked)).version or ""
    logins, headers = Logins(user_of(asked)), {}
    if npm.is_private(scope if scope in given else "registry", registry, asked):
        for key, reference in logins.of_npm(registry, given):
            place, _, kind = key.rpartition(":")
            headers[place] = f"{'Basic' if kind == '_auth' else 'Bearer'} {reference}"
            headers.setdefault(f"//{place.split('/')[2]}/", headers[place])  # for its archives
    settings = {
        "registry": without_login(registry),
        "version": package.version or version,
        "logins": headers,
    }
    return pens.Job("fetch.py", python.interpreter, hosts, python.folders, settings, logins.used)


def _of_pypi(asked: Order) -> pens.Job:
    installer = pypi.installers(asked)[0]
    options = installer.job.settings["options"]
    assert isinstance(options, list)

    def named(flag: str) -> list[str]:
        return [text.partition("=")[2] for text in options if text.startswith(f"{flag}=")]

    main = named("--index-url") or [f"https://{public.HOSTS['pypi'][0]}/simple"]
    settings = {
        "version": asked.wanted.version or choosing.exact(asked, installer).version,
        "listings": named("--find-links"),
        "indexes": [*named("--extra-index-url"), *main],
    }
    return replace(installer.job, script="fetch.py", settings=settings)

"""The hosts that Goose needs to reach its providers, given the user's settings."""

from collections.abc import Callable, Iterator

from goosepen.plan.goose import addresses
from goosepen.plan.goose.providers import Provider
from goosepen.plan.goose.settings import Settings
from goosepen.policy.hosts import BadHost, HostRule
from goosepen.policy.urls import rule_for_url

Urls = Iterator[tuple[str, str]]  # each with the setting or file that it is from, if any


def hosts_of(provider: Provider, settings: Settings) -> list[HostRule]:
    """Raises BadHost, with the reason, if goosepen cannot tell."""
    if provider.name == "local" and not provider.definition:
        return []  # it runs inside Goose
    origin = f"Goose's provider {provider.name}"
    rules = []
    for url, where in _urls(provider, settings):
        if not url:
            raise BadHost(f"{where} is not set")
        try:
            rule = rule_for_url(_with_scheme(url), f"{origin}, from {where}" if where else origin)
        except BadHost as error:
            raise BadHost(f"in {where}, {error}") from None
        rules += [rule] if rule else []
    if not rules:
        raise BadHost("goosepen does not know its hosts")
    if provider.name == "github_copilot" and _github(settings) == addresses.GITHUB:
        rules.append(HostRule(addresses.COPILOT, None, origin))
    return rules


def urls_of(provider: Provider, settings: Settings) -> list[str]:
    return [_with_scheme(url) for url, _ in _urls(provider, settings)]


def _urls(provider: Provider, settings: Settings) -> Urls:
    if provider.definition:
        if provider.url:
            yield _custom(provider, settings), provider.definition
        return
    if provider.name in _IRREGULAR:
        yield from _IRREGULAR[provider.name](provider.name, settings)
    elif provider.name in addresses.API:
        yield _regular(provider.name, settings)
    if provider.name in addresses.RENEWAL:
        yield addresses.RENEWAL[provider.name], ""


def _regular(name: str, settings: Settings) -> tuple[str, str]:
    setting, default = addresses.API[name]
    url = settings.get(setting).strip() if setting else ""
    return (url, setting) if url or not default else (default, "")


def _custom(provider: Provider, settings: Settings) -> str:
    url = provider.url
    for name, default in provider.defaults:
        url = url.replace(f"${{{name}}}", settings.get(name) or default)
    return _as_ollama(url) if provider.engine == "ollama" else url


def _openai(name: str, settings: Settings) -> Urls:
    """OPENAI_BASE_URL ranks below OPENAI_HOST as a variable, and above it in a file."""
    url = settings.get("OPENAI_BASE_URL").strip()
    if url and not settings.is_variable("OPENAI_HOST"):
        yield url, "OPENAI_BASE_URL"
    else:
        yield _regular(name, settings)


def _ollama(name: str, settings: Settings) -> Urls:
    url, where = _regular(name, settings)
    yield _as_ollama(url), where


def _as_ollama(url: str) -> str:
    if url in ("localhost", "127.0.0.1"):  # Goose gives no other host Ollama's port
        url = f"{url}:{addresses.OLLAMA_PORT}"
    return url if "://" in url else f"http://{url}"


def _snowflake(name: str, settings: Settings) -> Urls:
    url, where = _regular(name, settings)
    is_account = url and not url.lower().endswith(addresses.SNOWFLAKE)
    yield f"{url}.{addresses.SNOWFLAKE}" if is_account else url, where


def _aws(name: str, settings: Settings) -> Urls:
    service, patterns = addresses.AWS[name]
    for setting in (f"AWS_ENDPOINT_URL_{service}", "AWS_ENDPOINT_URL"):
        if url := settings.get(setting):
            yield url, setting
            return
    region = settings.get("AWS_REGION") or settings.get("AWS_DEFAULT_REGION")
    for pattern in patterns:
        yield pattern.format(region or addresses.AWS_REGION), "AWS_REGION" if region else ""


def _vertex(_: str, settings: Settings) -> Urls:
    location = settings.get("GCP_LOCATION").strip()
    prefix = "" if location == "global" else f"{location or addresses.VERTEX_LOCATION}-"
    yield prefix + addresses.VERTEX, "GCP_LOCATION" if location else ""


def _copilot(_: str, settings: Settings) -> Urls:
    host = _github(settings)
    if host == addresses.GITHUB:
        yield f"api.{host}", ""
        return
    url = settings.get("GITHUB_COPILOT_TOKEN_URL")
    yield (url, "GITHUB_COPILOT_TOKEN_URL") if url else (f"api.{host}", "GITHUB_COPILOT_HOST")
    yield f"copilot-api.{host}", "GITHUB_COPILOT_HOST"


def _github(settings: Settings) -> str:
    host = settings.get("GITHUB_COPILOT_HOST").removeprefix("https://").rstrip("/")
    return host or addresses.GITHUB


def _with_scheme(url: str) -> str:
    return url if "://" in url else f"https://{url}"


_IRREGULAR: dict[str, Callable[[str, Settings], Urls]] = {
    "aws_bedrock": _aws,
    "gcp_vertex_ai": _vertex,
    "github_copilot": _copilot,
    "ollama": _ollama,
    "openai": _openai,
    "sagemaker_tgi": _aws,
    "snowflake": _snowflake,
}

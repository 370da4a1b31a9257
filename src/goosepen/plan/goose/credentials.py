"""Which secrets Goose is handed, and as which variables."""

from collections.abc import Iterable, Mapping

from goosepen.base.errors import Refused
from goosepen.plan.goose import vault
from goosepen.plan.goose.providers import Provider

MAX_VALUE = 100_000  # bytes; the kernel takes no variable of 128 KiB


def collect(
    providers: Iterable[Provider],
    others: Iterable[str],
    environment: Mapping[str, str],
    config_folder: str,
    uses_keyring: bool,
) -> dict[str, str]:
    """The secrets of `providers` and those named in `others`, as the variables Goose reads."""
    names = {name for name in others if name and "=" not in name and name.isprintable()}
    wanted = set(names)
    for_providers: set[str] = set()
    for provider in providers:
        for_providers.update(provider.secrets)
        # With its main key in the environment, a provider needs no visit to the keyring.
        if provider.secrets and provider.secrets[0].upper() not in environment:
            wanted.update(provider.secrets)
    variables = {
        name.upper(): environment[name.upper()]
        for name in names | for_providers
        if name.upper() in environment
    }
    missing = sorted(name for name in wanted if name.upper() not in variables)
    for name, value in vault.look_up(missing, config_folder, uses_keyring).items():
        if "\0" in value or len(value.encode(errors="replace")) > MAX_VALUE:
            raise Refused(f"Goose's secret {name} is too long for a variable or holds a NUL byte")
        variables[name.upper()] = value
    return variables

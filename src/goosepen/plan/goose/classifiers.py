"""The services that Goose may ask whether a command or a prompt is dangerous."""

from goosepen.plan.goose.settings import Settings


def in_use(settings: Settings) -> dict[str, str]:
    """The URL of each, by the name of its token. Goose checks less if it cannot reach one."""
    found = {}
    for start in ("SECURITY_COMMAND_CLASSIFIER", "SECURITY_PROMPT_CLASSIFIER"):
        switch = settings.get(f"{start}_ENABLED_OVERRIDE") or settings.get(f"{start}_ENABLED")
        if switch.lower() in ("true", "1") and (url := settings.get(f"{start}_ENDPOINT").strip()):
            found[f"{start}_TOKEN"] = url
    return found

"""Goose's subcommands and those of their options that take a value, as of Goose 1.52."""

_SESSION_NAME = "-n --name --session-id --path"
_CHAT = (
    f"{_SESSION_NAME} --system --max-tool-repetitions --max-turns --container --provider --model"
    " --with-extension --with-streamable-http-extension --with-builtin"
)

VALUE_OPTIONS = {
    subcommand: frozenset(options.split())
    for subcommand, options in {
        "acp": "--with-builtin",
        "completion": "--bin-name",
        "gateway start": "--bot-token",
        "local-models search": "-l --limit --repo-prefix --repo-suffix --quant --ram-gb",
        "recipe deeplink": "-p --param",
        "recipe list": "--format",
        "recipe open": "-p --param",
        "review": (
            "--prompt --model --provider --override-model --turn-limit -i --instructions"
            " -f --files -c --check-filter -s --check-scope --severity"
        ),
        "run": (
            f"{_CHAT} -i --instructions -t --text --recipe --params --sub-recipe --output-format"
        ),
        "schedule add": "--schedule-id --cron --recipe-source --params",
        "schedule remove": "--schedule-id",
        "schedule run-now": "--schedule-id",
        "schedule sessions": "--schedule-id -l --limit",
        "serve": (
            "--host --port --tls-cert-path --tls-key-path --platform --with-builtin"
            " --allowed-origin"
        ),
        "session": _CHAT,
        "session diagnostics": f"{_SESSION_NAME} -o --output",
        "session export": f"{_SESSION_NAME} -o --output --format --relay",
        "session list": "-f --format -w --working_dir -l --limit",
        "session remove": f"{_SESSION_NAME} -r --regex",
        "term init": "-n --name",
    }.items()
}

# The subcommands that have subcommands of their own.
GROUPS = ("gateway", "local-models", "plugin", "recipe", "schedule", "session", "skills", "term")
ALIASES = {"gw": "gateway", "lm": "local-models", "s": "session", "sched": "schedule"}

# These send a provider their first request unasked.
TALKS = ("", "acp", "review", "run", "serve", "session", "term run")

# Their whole purpose is to change what an unsandboxed Goose will use.
CHANGES_GOOSE = {
    "configure": "settings",
    "gateway pair": "list of pairing codes",
    "local-models delete": "models",
    "local-models download": "models",
    "plugin install": "plugins",
    "plugin update": "plugins",
    "schedule add": "schedule",
    "schedule remove": "schedule",
    "update": "program",
}

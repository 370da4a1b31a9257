"""The user's hints, recipes, skills and plugins, which a sandboxed Goose may read."""

import os
from collections.abc import Mapping

from goosepen.base.paths import entries, follow
from goosepen.helpers.goose.config import IN_CONFIG
from goosepen.plan.goose.places import Places
from goosepen.plan.goose.recipes import libraries
from goosepen.plan.goose.settings import Settings, files
from goosepen.plan.goose.trust import in_reach, readable
from goosepen.policy.model import HIDE, PROTECT, USERS, Policy, Rule, rule_for
from goosepen.policy.rules import named

ORIGIN = "Goose's own settings and instructions"

_IN_AGENTS = ("AGENTS.md", "REVIEW.md", "agents", "checks", "plugins", "recipes", "skills")
_OTHER_HOMES = (".claude", ".config/agents", ".goose")
_IN_OTHER_HOMES = ("agents", "checks", "recipes", "skills")
_PROMPT_SETTINGS = ("GOOSE_MOIM_MESSAGE_FILE", "GOOSE_SYSTEM_PROMPT_FILE_PATH")


def instructions(places: Places, settings: Settings, environment: Mapping[str, str]) -> list[str]:
    return [
        *(f"{places.config}/{name}" for name in IN_CONFIG),
        *(
            f"{top}/{name}"
            for top in (places.agents, f"{places.home}/.agents")
            for name in _IN_AGENTS
        ),
        *(f"{places.home}/{top}/{name}" for top in _OTHER_HOMES for name in _IN_OTHER_HOMES),
        *libraries(places, environment),
        *(settings.get(name) for name in _PROMPT_SETTINGS),
    ]


def rules(
    places: Places, settings: Settings, environment: Mapping[str, str], policy: Policy
) -> list[Rule]:
    found = [
        named(PROTECT, path, ORIGIN)  # such as a config.yaml that is linked into the project
        for path in files(places.config, environment)
        if path.startswith("/") and os.path.exists(path) and in_reach(path, policy)
    ]
    paths = instructions(places, settings, environment)
    paths += [*files(places.config, environment)[:-1], settings.get("GOOSE_CA_CERT_PATH")]
    return found + _readable(paths, places, policy)


def has_memory(places: Places, policy: Policy) -> bool:
    """Goose gets a copy of its global memory, unless the user has hidden that."""
    path = f"{places.config}/memory"
    rule = rule_for(follow(path)[0], policy.rules)
    is_hidden = rule is None or rule.kind == HIDE
    return not (is_hidden and ((rule and rule.purpose == USERS) or in_reach(path, policy)))


def skills(places: Places, policy: Policy) -> list[Rule]:
    """For the shell, which runs their scripts."""
    tops = [
        places.config,
        places.agents,
        *(f"{places.home}/{t}" for t in (".agents", *_OTHER_HOMES)),
    ]
    tops += [entry.path for entry in entries(f"{places.agents}/plugins")]
    return _readable([f"{top}/skills" for top in tops], places, policy)


def _readable(paths: list[str], places: Places, policy: Policy) -> list[Rule]:
    homes = (places.config, places.agents, *(f"{places.home}/{top}" for top in _OTHER_HOMES))
    return readable(paths, homes, policy, ORIGIN)

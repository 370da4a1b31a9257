"""What `goose serve` needs besides its port."""

import os
from collections.abc import Sequence

from goosepen.base.errors import Refused
from goosepen.helpers.goose import document
from goosepen.plan.goose import trust
from goosepen.plan.goose.arguments import CommandLine, with_values
from goosepen.plan.siblings import FOLDER
from goosepen.policy.model import COPY, Policy, Rule

SCHEDULER = (
    "with --enable-scheduler, the model can schedule a recipe that it wrote, and that recipe's"
    " extensions then share Goose's own pen"
)


def with_certificate(
    words: Sequence[str], line: CommandLine, policy: Policy
) -> tuple[list[str], list[Rule]]:
    """Goose's arguments, and copies of its TLS files that no other pen has."""
    rules = []
    for option in ("--tls-cert-path", "--tls-key-path"):
        for path in line.given(option)[-1:]:
            if trust.in_reach(path, policy):  # a pen could have put a link there
                continue
            if (content := document.read(os.path.join(policy.folder, path))) is None:
                raise Refused(f"{option}: there is no {path}")
            rules.append(Rule(COPY, f"{FOLDER}/tls/{option.lstrip('-')}", option, content=content))
            words = with_values(words, option, {path: rules[-1].path})
    return list(words), rules

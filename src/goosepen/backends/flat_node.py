"""Yarn's and pnpm's settings for a method that cannot mount, when a login keeps them hidden.

Both stop at a file of settings that they can find and cannot read, and no variable leads them past
it. But they run on Node, which can be told to load a script first. That script reads a copy in
such a file's place. It is only a convenience: the kernel still refuses the file itself.
"""

from __future__ import annotations

import os

from goosepen.base.paths import follow
from goosepen.policy.model import COPY, HIDE, Policy, rule_for
from goosepen.policy.toolchains import find_program

SCRIPT = "settings.cjs"
# These are hidden even with no login, since `npm login` and its peers add one in place.
WRITTEN_AT_LOGIN = ("/.npmrc", "/.yarnrc.yml", "/pnpm/rc", "/pnpm/auth.ini")
_OF_YARN = (".npmrc", ".yarnrc", ".yarnrc.yml")
_OF_PNPM = ("rc", "auth.ini", "config.yaml")
_SOURCE = rb"""'use strict';
const fs = require('fs');
const NAMES = /\/(\.npmrc|\.yarnrc(\.yml)?|pnpm\/(rc|auth\.ini|config\.yaml))$/;

function instead(path) {
  if (typeof path !== 'string' || !NAMES.test(path) || !fs.existsSync(path)) return path;
  const copy = `${__dirname}/copies${fs.realpathSync(path)}`;
  return fs.existsSync(copy) ? copy : path;
}

for (const [owner, name] of [[fs, 'readFile'], [fs, 'readFileSync'], [fs.promises, 'readFile']]) {
  owner[name] = new Proxy(owner[name], {
    apply: (read, self, [path, ...rest]) => Reflect.apply(read, self, [instead(path), ...rest]),
  });
}
"""


def files(policy: Policy, folder: str) -> dict[str, bytes]:
    """The files to make in `folder`; none if Node has no need of the script."""
    folders, copies = policy.folders, {}
    paths = [f"{folders.config}/pnpm/{name}" for name in _OF_PNPM]
    has_yarn = find_program("yarn", policy.environment, "/")
    if has_yarn or os.path.exists(f"{policy.project}/yarn.lock"):
        paths += [f"{folders.home}/{name}" for name in _OF_YARN]
    for path in filter(os.path.isfile, paths):
        rule = rule_for(real := follow(path)[0], policy.rules)
        if rule and rule.kind in (COPY, HIDE):
            copies[f"{folder}/copies{real}"] = rule.content
    return copies | {f"{folder}/{SCRIPT}": _SOURCE} if copies else {}

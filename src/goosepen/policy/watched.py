"""The files that a pen may write, but that a program outside would later run by itself.

Each is named with its form, which tells the guard how to judge a change to it. The last name of a
path may hold one `*`. A folder stands for everything in it.
"""

from __future__ import annotations

import os

from goosepen.base.files import read_if_possible
from goosepen.base.paths import child, entries, follow, parent, within
from goosepen.base.record import Record
from goosepen.policy import gitconfig, protected
from goosepen.policy.model import WRITE, Policy, Rule, is_writable, rule_for
from goosepen.policy.repositories import git_folder_of, pointer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

    from goosepen.policy.folders import Folders
    from goosepen.policy.gitconfig import Setting

# The forms. helpers/guard/formats.py says what is harmless in each of the structured ones.
PROGRAM = "program"  # any of it may run
FIXED = "fixed"  # a protected path, where the method cannot keep a pen from it
STORE = "store"  # a hidden path that is still absent
PROMPTS = "prompts"  # text for a model, beside programs and files that may name some
GIT_CONFIG, GIT_HOOK, GIT_POINTER = "git config", "git hook", "git pointer"
GIT_STEPS, GIT_OPTIONS = "a rebase's steps", "options of an unfinished git command"
SETTINGS, LOCK = "goosepen's settings", "goosepen's lock"
SERVERS, AGENT, VSCODE, ZED, TASKS = "servers", "agent", "vscode", "zed", "tasks"
DEVCONTAINER, MISE, TOOL_VERSIONS = "devcontainer", "mise", "tool versions"
PRE_COMMIT, PREK_TABLE, LEFTHOOK = "pre-commit", "prek table", "lefthook"
VARIABLES = "variables"
ONLY_FILES = (GIT_POINTER, VARIABLES)  # a folder of such a name is not watched

AN_AGENT, AN_EDITOR, GIT = "an agent", "an editor", "git"

_EDITORS, _MISE = "editor settings and tasks", "run by mise on entering the folder"
# At the top of a work tree only. The same names further down are often a dependency's or a test's.
_AT_TOP = {
    "goosepen's project settings": {SETTINGS: ".goosepen.toml", LOCK: "goosepen.lock"},
    _MISE: {
        MISE: """
            mise.toml mise.*.toml .mise.toml .mise.*.toml .rtx.toml .rtx.*.toml .miserc*.toml
            .config/mise*.toml .config/mise/*.toml .config/mise/conf.d
            mise/config*.toml mise/conf.d .mise/config*.toml .mise/conf.d""",
        TOOL_VERSIONS: ".tool-versions",
    },
    "MCP config": {
        SERVERS: """
            .mcp.json .vscode/mcp.json .cursor/mcp.json .roo/mcp.json .amazonq/mcp.json
            .kilocode/mcp.json .github/mcp.json .pi/mcp.json .junie/mcp .kiro/settings
            .continue/mcpServers""",
    },
    "agent plugins and settings": {
        AGENT: """
            .claude/settings.json .claude/settings.local.json .codex/config.toml .codex/hooks.json
            .gemini/settings.json .qwen/settings.json .pi/settings.json .cursor/hooks.json
            .cursor/cli.json .windsurf/hooks.json .github/hooks .aider.conf.yml opencode.json
            opencode.jsonc tui.json tui.jsonc""",
        PROMPTS: """
            .agents/skills .agents/agents .goose/skills .goose/agents .claude/commands
            .claude/agents .claude/skills .codex/skills .gemini/agents .gemini/skills
            .github/agents .pi/skills .pi/agents .qwen/agents .opencode""",
        PROGRAM: """
            .agents/plugins .agents/recipes .goose/recipes .goose/plugins .config/goose
            .claude/hooks .codex/rules .codex/agents .gemini/.env .gemini/commands .gemini/hooks
            .gemini/extensions .gemini/policies .gemini/sandbox* .qwen/.env .qwen/commands
            .pi/extensions .pi/npm .pi/git .kiro/hooks .kiro/agents .amazonq/cli-agents
            .clinerules/hooks .cursor/hooks .cursor/environment.json .cursor/worktrees.json""",
    },
    _EDITORS: {
        VSCODE: ".vscode/settings.json",
        ZED: ".zed/settings.json",
        TASKS: ".vscode/tasks.json .vscode/launch.json .zed/tasks.json .zed/debug.json",
        DEVCONTAINER: ".devcontainer/devcontainer.json .devcontainer.json",
        PROGRAM: """
            .idea/runConfigurations .idea/watcherTasks.xml .idea/startup.xml .nvim.lua .nvimrc
            .exrc .helix/languages.toml *.code-workspace""",
    },
}
_PRE_COMMIT = ".pre-commit-config.yaml .pre-commit-config.yml prek.toml"
_READ_BY_HOOKS = {
    PRE_COMMIT: _PRE_COMMIT,
    LEFTHOOK: " ".join(
        f"{start}lefthook{local}.{ending}"
        for start in ("", ".", ".config/")
        for local in ("", "-local")
        for ending in ("yml", "yaml", "toml", "json", "jsonc")
    ),
    PROGRAM: ".husky .lefthook .lefthook-local .config/lefthook .config/lefthook-local",
}
_READ_BY_PREK = {PRE_COMMIT: _PRE_COMMIT, PREK_TABLE: "pyproject.toml Cargo.toml"}
_IN_GIT_FOLDER = {
    GIT_CONFIG: "config config.worktree",
    GIT_HOOK: "hooks",
    GIT_POINTER: "commondir",
    GIT_STEPS: "rebase-merge/git-rebase-todo",
    GIT_OPTIONS: "rebase-merge/strategy sequencer/opts rebase-apply/apply-opt",
    PROGRAM: "remotes branches",  # older ways to name a remote
}
_HOOK_NAMES = """
    applypatch-msg commit-msg fsmonitor-watchman post-* pre-applypatch pre-auto-gc pre-commit
    pre-merge-commit pre-push pre-rebase prepare-commit-msg reference-transaction"""
_BY_A_HOOK = "run by an installed git hook"
_MAX_HOOK_BYTES = 64 * 1024


class Watch(Record):
    path: str  # links in it are not yet followed
    form: str
    origin: str


def of_policy(policy: Policy) -> list[Watch]:
    survey = policy.survey
    tops = (policy.project, policy.folder, *survey.work_trees)
    return find(tops, survey.work_trees, survey.git_folders, policy.rules, policy.folders)


def find(
    tops: Iterable[str],
    work_trees: Iterable[str],
    git_folders: Iterable[str],
    rules: Mapping[str, Rule],
    folders: Folders,
    earlier: Iterable[Setting] = (),
) -> list[Watch]:
    """Every watch, whether its path exists or not. Some may lie outside what is writable.

    The user's git settings as they were `earlier` count too.
    """
    found: list[Watch] = []
    # direnv asks before it runs a changed .envrc, unless it was told to trust whole folders.
    direnv = (f"{folders.config}/direnv/{name}.toml" for name in ("direnv", "config"))
    trusting = any(b"whitelist" in (read_if_possible(path, 1 << 20) or b"") for path in direnv)
    has_gemini = os.path.isdir(f"{folders.home}/.gemini")
    work_trees = list(work_trees)
    for top in dict.fromkeys(tops):
        if is_writable(top, rules):
            for origin, forms in _AT_TOP.items():
                found += _named(top, forms, origin)
            for entry in entries(child(top, ".devcontainer")):
                if entry.is_dir():
                    found.append(Watch(f"{entry.path}/devcontainer.json", DEVCONTAINER, _EDITORS))
            if trusting:
                found.append(Watch(child(top, ".envrc"), PROGRAM, "run by direnv unasked"))
            if has_gemini:
                found.append(Watch(child(top, ".env"), VARIABLES, "read by Gemini CLI"))
    for folder in git_folders:
        found += of_git_folder(folder)
    shared = list(dict.fromkeys((*earlier, *users_git_settings(folders))))
    for tree in work_trees:
        found += _of_work_tree(tree, shared, folders.home)
    for rule in protected.of_the_user(folders):
        if any(within(rule.path, tree) for tree in work_trees):
            found.append(Watch(rule.path, PROGRAM, rule.origin))
    return found


def users_git_settings(folders: Folders) -> list[Setting]:
    return protected.git_settings(protected.user_git_files(folders), folders.home)[1]


def of_git_folder(folder: str) -> list[Watch]:
    return [each.replace(origin=each.form) for each in _named(folder, _IN_GIT_FOLDER, "")]


def is_lifted(path: str, rules: Mapping[str, Rule]) -> bool:
    """Whether the user granted this very path, or a dot-folder that was writable anyway."""
    rule = rule_for(path, rules)
    if rule is None or rule.kind != WRITE:
        return False
    dotted = os.path.basename(rule.path).startswith(".")
    return rule.path == path or (dotted and is_writable(parent(rule.path), rules))


def covering(path: str, policy: Policy) -> Watch | None:
    """The watch under which a pen's change to the real path `path` would be judged."""
    from fnmatch import fnmatchcase

    if is_writable(path, policy.rules) and not is_lifted(path, policy.rules):
        for watch in of_policy(policy):
            real = follow(watch.path)[0]
            if watch.form in ONLY_FILES and os.path.isdir(real):
                continue
            if within(path, real) or ("*" in real and fnmatchcase(path, real)):
                return watch
    return None


def is_listed(path: str) -> bool:
    """Whether a path of this name is watched even while it is absent."""
    names = [name for forms in _AT_TOP.values() for name in " ".join(forms.values()).split()]
    names += [".envrc", *(f".git/{name}" for name in " ".join(_IN_GIT_FOLDER.values()).split())]
    return any(path.endswith(part) for name in names for part in (f"/{name}", parent(f"/{name}")))


def by_reader() -> Iterator[tuple[str, str, str]]:
    """Who loads it, its form and its name, for each such file that a clone can bring."""
    more = {DEVCONTAINER: ".devcontainer/*/devcontainer.json", PROGRAM: ".envrc"}
    tables = [(AN_EDITOR if o in (_EDITORS, _MISE) else AN_AGENT, t) for o, t in _AT_TOP.items()]
    for reader, forms in (*tables, (AN_EDITOR, more), (GIT, _READ_BY_HOOKS)):
        for form in (form for form in forms if form not in (SETTINGS, LOCK)):
            yield from ((reader, form, name) for name in forms[form].split())


def _named(folder: str, forms: Mapping[str, str], origin: str) -> list[Watch]:
    return [
        Watch(child(folder, name), form, origin)
        for form, names in forms.items()
        for name in names.split()
    ]


def _of_work_tree(tree: str, shared: list[Setting], home: str) -> Iterator[Watch]:
    folder = git_folder_of(tree)
    yield Watch(child(tree, ".git"), GIT_POINTER, "says where the repository is")
    if not os.path.lexists(head := child(tree, "HEAD")):
        yield Watch(head, PROGRAM, "would make git take the work tree for a bare repository")
    common = pointer(f"{folder}/commondir") or folder
    files, own = protected.git_settings([f"{common}/config", f"{folder}/config.worktree"], home)
    yield from (Watch(path, GIT_CONFIG, GIT_CONFIG) for path in files[2:])
    # git takes the name of a remote that has been removed for the path of a repository.
    remotes = {"origin", "upstream", *(s.subsection for s in own if s.section == "remote")}
    remotes.update(s.value for s in own if s.key in ("remote", "pushremote", "pushdefault"))
    for name in filter(None, remotes):
        if gitconfig.is_plain_remote_name(name):
            yield from _named(tree, {GIT_POINTER: f"{name} {name}.git"}, "a remote's name")
    hook_folders, commands = [f"{common}/hooks"], []
    for setting in (*shared, *own):
        if setting.name == "core.hookspath" and setting.value:
            hook_folders.append(path := follow(protected.git_path(setting.value, tree, home))[0])
            if within(tree, path):  # not all of the work tree is a hook
                yield from _named(path, {GIT_HOOK: _HOOK_NAMES}, GIT_HOOK)
            else:
                yield Watch(path, GIT_HOOK, GIT_HOOK)
        elif setting.name == "core.fsmonitor" and "/" in (value := setting.value or ""):
            yield Watch(follow(protected.git_path(value, tree, home))[0], PROGRAM, GIT_HOOK)
        elif (setting.section, setting.key) == ("hook", "command") and setting.value:
            commands.append(os.fsencode(setting.value))
            for word in setting.value.split():
                path = follow(protected.git_path(word.strip("'\""), tree, home))[0]
                if "/" in word and not os.path.isdir(path):
                    yield Watch(path, PROGRAM, GIT_HOOK)
    for entry in (entry for path in hook_folders for entry in entries(path)):
        if not entry.name.endswith(".sample"):
            commands.append(read_if_possible(entry.path, _MAX_HOOK_BYTES) or b"")
    commands = [text for text in commands if not _is_only_lfs(text)]
    if commands:
        yield from _named(tree, _READ_BY_HOOKS, _BY_A_HOOK)
    if any(b"prek" in text for text in commands):
        yield from _of_prek(tree)


def _is_only_lfs(hook: bytes) -> bool:
    lines = hook.splitlines()
    return len(lines) == 3 and b"git-lfs" in lines[1] and lines[2].startswith(b"git lfs ")


def _of_prek(tree: str) -> Iterator[Watch]:
    """prek also runs the hooks that it finds in subfolders."""
    waiting = [tree]
    while waiting:
        folder = waiting.pop()
        found = entries(folder)
        names = {entry.name for entry in found}
        if folder == tree or not names.isdisjoint(" ".join(_READ_BY_PREK.values()).split()):
            yield from _named(folder, _READ_BY_PREK, _BY_A_HOOK)
        waiting += [
            entry.path
            for entry in found
            if entry.is_dir(follow_symlinks=False)
            and not entry.name.startswith(".")
            and entry.name not in ("node_modules", "site-packages")
        ]

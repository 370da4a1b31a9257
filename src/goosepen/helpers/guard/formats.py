"""What a change to a settings file can run.

A file is read as a set of entries, each a key's path and its value. A table or list is split into
entries only where its members mean the same wherever they stand; a server, a task or a hook is one
entry, so that a pen cannot build a new one from the parts of old ones. Only what is listed here is
harmless. A pattern has a `/` between keys, and `*` stands for any text within one key.
"""

import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from goosepen.base import yaml
from goosepen.base.files import decode
from goosepen.policy import watched

MAX_BYTES, MAX_VALUES = 1 << 20, 100_000

Key = tuple[str, ...]
Item = tuple[Key, str]  # the value is canonical JSON


@dataclass(frozen=True)
class Format:
    split: str = ""
    harmless: str = ""  # these can be added, changed and removed
    restraints: str = ""  # these cannot be removed; nor can anything that is set to false or "off"
    values: str = r".*"  # what the JSON of a harmless value must match


_EDITING = """
    editor.* diffEditor.* files.associations files.exclude files.watcherExclude files.eol
    files.encoding files.trim* files.insertFinalNewline files.autoSave* files.readonly* search.*
    explorer.* workbench.color* workbench.iconTheme workbench.editor.* window.title breadcrumbs.*
    cSpell.words cSpell.ignore* cSpell.language cSpell.enabled peacock.* emmet.includeLanguages
    javascript.format.* typescript.format.* javascript.preferences.* typescript.preferences.*
    typescript.updateImportsOnFileMove.* javascript.updateImportsOnFileMove.* *.inlayHints.*
    python.analysis.typeCheckingMode python.analysis.diagnosticSeverityOverrides
    python.analysis.autoImportCompletions eslint.validate prettier.singleQuote prettier.semi
    prettier.tabWidth prettier.printWidth prettier.trailingComma prettier.useTabs
    git.ignoreLimitWarning git.branchProtection git.inputValidation* css.lint.* html.format.*"""
_ZED_EDITING = """
    tab_size hard_tabs preferred_line_length soft_wrap wrap_guides show_* file_types
    file_scan_exclusions format_on_save remove_trailing_whitespace_on_save
    ensure_final_newline_on_save"""
_SERVERS = "mcpServers servers mcp_servers mcp context_servers inputs"


def _also_below(above: str, patterns: str) -> str:
    return " ".join(f"{each} {above}/{each}" for each in patterns.split())


FORMATS = {
    watched.SERVERS: Format(_SERVERS, "$schema"),
    watched.AGENT: Format(
        f"{_SERVERS} hooks hooks/* permissions permissions/* env enabledPlugins ui model",
        """$schema version model model/name theme ui/theme ui/hide* ui/show* outputStyle
        includeCoAuthoredBy attribution
        cleanupPeriodDays model_reasoning_effort permissions/deny/* permissions/ask/*""",
        """permissions/deny/* permissions/ask/* permissions/defaultMode permissions/disable*
        permission sandbox* approval* security tools excludeTools disable* hooks/[Pp]re*/*
        hooks/[Bb]efore*/* hooks/Permission*/* hooks/UserPromptSubmit/*""",
    ),
    watched.VARIABLES: Format(),
    watched.VSCODE: Format("[[]*]", _also_below("[[]*]", _EDITING), "security.*"),
    watched.ZED: Format(
        f"{_SERVERS} lsp languages languages/*",
        _also_below("languages/*", _ZED_EDITING),
        values=r'(?!.*"external").*',  # older versions take a formatter for format_on_save
    ),
    watched.TASKS: Format("tasks configurations compounds inputs", "$schema version"),
    watched.DEVCONTAINER: Format(
        "features customizations customizations/vscode customizations/vscode/*",
        "$schema name forwardPorts hostRequirements "
        + " ".join(f"customizations/vscode/settings/{each}" for each in _EDITING.split()),
        "remoteUser containerUser runArgs securityOpt",
    ),
    # A tool with a backend's name, a path, a template or options can run code of the pen's.
    watched.MISE: Format(
        "tools env tasks hooks settings",
        "min_version tools/*",
        "settings/*",
        r'\[?("[\w.+-]+"(, )?)+\]?',
    ),
    watched.PRE_COMMIT: Format(
        "repos", "ci fail_fast files exclude default_stages minimum_*_version"
    ),
    watched.LEFTHOOK: Format(
        "*-* *-*/commands *-*/scripts *-*/jobs",
        "$schema min_version colors no_tty output skip_output *-*/parallel *-*/piped *-*/follow",
    ),
    watched.PREK_TABLE: Format("tool package workspace package/metadata workspace/metadata"),
    # A wider right waits for `goosepen approve` by itself. The hosts are one entry, since they
    # narrow an open network even without approval.
    watched.SETTINGS: Format("files files/hide process network incident"),
}
_ASKS_BY_ITSELF = "version files/read files/write network/sockets network/publish process/env"
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'  # with no end too, or the search would be quadratic
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n\u2028\u2029]*+|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])")
_HEADER = re.compile(r"\A---\r?\n(.*?)^---\r?$", re.DOTALL | re.MULTILINE)
_PLAIN_HEADER_KEYS = {"name", "description", "argument-hint", "model", "color", "license"}
_RUNS_IN_A_PROMPT = re.compile(r"!\s*[`{]|[`~]{3}\s*!")
# Gemini CLI takes on every variable in a project's .env. Most are the project's own business, so
# only these are read: they make it run a program, or send its key to another host.
_STEERS_GEMINI = re.compile(
    r"\b(?:GEMINI_(?!API_KEY\b|MODEL\b)\w+|GOOGLE_\w+_BASE_URL|CODE_ASSIST_\w+|BUILD_SANDBOX"
    r"|SANDBOX_(?:FLAGS|MOUNTS)|NODE_(?:OPTIONS|PATH|TLS_\w+|EXTRA_CA_CERTS)|(?i:HTTPS?_PROXY)"
    r"|(?:DY)?LD_(?:PRELOAD|AUDIT|\w*LIBRAR\w+)|GCONV_PATH|OPENSSL_\w+|BASH_ENV|XDG_CONFIG_HOME"
    r"|GIT_(?:CONFIG|SSH|EXEC|EXTERNAL|TEMPLATE|ASKPASS|DIR|COMMON_DIR|EDITOR|PAGER)\w*"
    r"|RIPGREP_CONFIG_PATH|EDITOR|VISUAL)(?=\s*[=:])"
)
_OWN_PACKAGE = re.compile(
    rb'\{\s*"dependencies":\s*\{\s*"@opencode-ai/plugin":\s*"\^?\d+\.\d+\.\d+"\s*\}\s*\}\s*'
)
_TOOL_VERSIONS = re.compile(r"[\w.+\- \t]*(#[^{]*)?")


@lru_cache(256)
def items(form: str, name: str, content: bytes) -> frozenset[Item]:
    """Raises ValueError for a file that is too large, or is not what its name says."""
    if len(content) > MAX_BYTES:
        raise ValueError("too large")
    if form == watched.VARIABLES:
        return _steering(content.decode(errors="replace"))
    try:
        document = _load(name, decode(content))
        if not isinstance(document, dict | list):
            raise ValueError("neither a table nor a list")
        _check_size(document)
        return frozenset(_split((), document, FORMATS[form].split))
    except (RecursionError, TypeError) as error:
        raise ValueError(error) from None


def is_harmless(form: str, item: Item) -> bool:
    key, value = item
    if form == watched.SETTINGS:
        return True
    if form == watched.PREK_TABLE:
        return "prek" not in key
    if form == watched.MISE and not re.fullmatch(r"[\w-]+", key[-1]):
        return False
    known = FORMATS[form]
    return _matches(key, known.harmless) and re.fullmatch(known.values, value) is not None


def is_restraint(form: str, item: Item) -> bool:
    key, value = item
    if form == watched.SETTINGS:
        return not _matches(key, f"{_ASKS_BY_ITSELF} secrets")
    switched_off = value in ("false", '"off"') and not is_harmless(form, item)
    return switched_off or _matches(key, FORMATS[form].restraints)


def is_plain_prompt(name: str, content: bytes) -> bool:
    """Markdown that only talks to a model: it names no tool, hook or server, and has no command."""
    try:
        text = decode(content)
        header = _HEADER.match(text)
        keys = _load("header.yaml", header[1]) if header else {}
    except (ValueError, RecursionError, TypeError):
        return False
    if not name.endswith(".md") or _RUNS_IN_A_PROMPT.search(text) or not isinstance(keys, dict):
        return False
    if header is None and text.lstrip().startswith(("---", "+++")):
        return False  # some readers take a header in another language, and run it
    return keys.keys() <= _PLAIN_HEADER_KEYS


def is_agents_own(name: str, content: bytes) -> bool:
    """One of the two files that OpenCode writes in a project's .opencode as it starts."""
    return name == ".gitignore" or (
        name == "package.json" and bool(_OWN_PACKAGE.fullmatch(content))
    )


def is_plain_tool_versions(content: bytes) -> bool:
    return all(map(_TOOL_VERSIONS.fullmatch, content.decode("latin-1").splitlines()))


def _steering(text: str) -> frozenset[Item]:
    """Each variable with its whole line, so that a comment differs from a setting."""
    lines = (line.strip() for line in re.split(r"[\r\n]", text))
    found = ((line, _STEERS_GEMINI.search(f"{line}=")) for line in lines)  # "=" may follow below
    return frozenset(((name[0],), _canonical(line)) for line, name in found if name)


def _load(name: str, text: str) -> Any:
    if name.endswith(".toml"):
        return tomllib.loads(text)
    if name.endswith((".yaml", ".yml")):
        reader = yaml.reader()
        try:
            return reader.load(text) or {}
        except Exception as error:  # a tag with a bad value raises KeyError, for one
            raise ValueError(error) from None
    if not name.endswith((".json", ".jsonc")):
        raise ValueError("not a known kind of file")
    for pattern in (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda match: match[1] or " ", text)
    return json.loads(text.strip() or "{}", object_pairs_hook=_each_key_once)


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Readers differ on which of two values counts, so a repeated key stands for both."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table and table[key] != value:
            table[f"(again, {len(table)}) {key}"] = value
        else:
            table[key] = value
    return table


def _check_size(document: Any) -> None:
    """YAML's aliases can make a small file stand for a huge one."""
    waiting = [document]
    for _ in range(MAX_VALUES):
        if not waiting:
            return
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
    raise ValueError("too many values")


def _split(key: Key, value: Any, patterns: str) -> Iterator[Item]:
    if isinstance(value, dict) and (not key or _matches(key, patterns)):
        for name, member in value.items():
            yield from _split((*key, str(name)), member, patterns)
    elif isinstance(value, list) and (not key or _matches(key, patterns)):
        for member in value:
            yield (*key, "[]"), _canonical(member)
    else:
        yield key, _canonical(value)


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=repr)


def _matches(key: Key, patterns: str) -> bool:
    return any(
        len(parts := pattern.split("/")) == len(key) and all(map(fnmatchcase, key, parts))
        for pattern in patterns.split()
    )

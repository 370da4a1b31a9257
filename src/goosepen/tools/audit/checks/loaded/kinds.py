"""What a file is to an agent or an editor, by its path and by the files around it."""

import posixpath
import re
from collections.abc import Collection, Sequence
from enum import Enum, auto

from goosepen.base.errors import Refused
from goosepen.helpers.goose import brought, document
from goosepen.helpers.guard.formats import FORMATS
from goosepen.plan.clients import documents
from goosepen.plan.goose import loaded
from goosepen.policy import watched
from goosepen.tools.audit.checks import configs, reading
from goosepen.tools.audit.findings import File

_SHELL_ENDINGS = (".sh", ".bash", ".zsh", ".ksh", ".command", ".envrc")
_SHEBANG = re.compile(rb"#![^\n]*?\b(?:ba|z|da|k|a)?sh\b")
_DOCUMENTS = (".md", ".mdc", ".markdown", ".txt")
_STRUCTURED = (".json", ".jsonc", ".toml", ".yaml", ".yml", ".code-workspace")
_FOR_THE_MODEL = re.compile(r"^~/|(?:^|/)\.agents/")  # the first is among the user's own
_IN_RECIPES = re.compile(r"(?:^|/)\.?(?:goose|agents)/recipes/[^/]+$")
_HINTS = [name.lower() for name in (*loaded.HINTS, *loaded.OTHER_HINTS)]
_RULES = "|".join(re.escape(name).replace(r"\*", r"\w+") for name in loaded.RULE_FOLDERS)
_IN_RULES = re.compile(f"(?:^|/)(?:{_RULES})/")
DATA = (*_DOCUMENTS, *_STRUCTURED)
SKILL = "skill.md"


class Kind(Enum):
    PLUGIN = auto()  # the one file that stands for a plugin's hooks and servers
    RECIPE = auto()
    SETTINGS = auto()
    SERVERS = auto()  # a client's config, at a path where no client looks
    PACKAGE = auto()  # npm's, at the top
    GIT_SETTINGS = auto()
    GIT_HOOK = auto()
    HINTS = auto()
    SKILL = auto()
    PROMPT = auto()  # other text that a skill or an agent loads
    SHELL = auto()
    OTHER = auto()  # it is loaded, and is of none of these kinds


class Kinds:
    def __init__(self, files: Sequence[File]) -> None:
        self._is_alone = len(files) == 1
        self.skills = {posixpath.dirname(f.path) for f in files if reading.name_of(f) == SKILL}
        self.plugins: dict[str, str] = {}  # each one's folder, by the file that stands for it
        paths = sorted(file.path for file in files)
        heads = {posixpath.dirname(path) for path in paths if posixpath.basename(path) == "HEAD"}
        self._bare = heads & {posixpath.dirname(p) for p in paths if p.endswith("config")}
        for name in (brought.HOOKS, *brought.MANIFESTS, brought.SERVERS):
            for path in (path for path in paths if f"/{path}".endswith(f"/{name}")):
                top = path.removesuffix(name).rstrip("/")
                is_sure = name not in ("plugin.json", brought.SERVERS) or is_installed(top)
                if is_sure and top not in self.plugins.values():
                    self.plugins[path] = top

    def path_of(self, file: File) -> str:
        """A target such as `.vscode`, or one file in it, is known by what lies above it."""
        if self._is_alone and "/" not in file.path:
            return file.location
        top = posixpath.basename(file.location.removesuffix(f"/{file.path}"))
        is_inside = top.startswith(".") and file.location.endswith(f"/{file.path}")
        return f"{top}/{file.path}" if is_inside else file.path

    def of(self, file: File) -> Kind | None:
        name, path = reading.name_of(file), self.path_of(file)
        watch = loaded.watch_of(path)
        if file.path in self.plugins:
            return Kind.PLUGIN
        if file.path == "package.json":
            return Kind.PACKAGE
        if reading.is_of_git(path) or self._is_of_a_bare_repository(file):
            return Kind.GIT_SETTINGS if name.startswith("config") else Kind.GIT_HOOK
        if name == SKILL:
            return Kind.SKILL
        if name in _HINTS or (name.endswith(_DOCUMENTS) and _IN_RULES.search(path)):
            return Kind.HINTS
        if is_shell(file) or (watch and watch[0] == watched.GIT and "." not in name):
            return Kind.SHELL
        if _is_recipe(file, path):
            return Kind.RECIPE
        if name.endswith(_DOCUMENTS):
            is_loaded = watch or _FOR_THE_MODEL.search(path) or folder_of(file.path, self.skills)
            return Kind.PROMPT if is_loaded or self._is_alone else None
        if "." not in name and folder_of(file.path, self.skills) and _is_plain_text(file):
            return Kind.PROMPT
        top = folder_of(file.path, self.plugins.values())
        if top and is_installed(top[0]):
            return None  # the plugin's files that name programs are read together
        if name.endswith(_STRUCTURED) and (
            (watch and watch[1] != watched.PROMPTS) or name == "hooks.json"
        ):
            return Kind.SETTINGS
        if configs.recognise(file):
            return Kind.SERVERS
        is_program = watch and watch[1] not in (*FORMATS, watched.PROMPTS, watched.TOOL_VERSIONS)
        return Kind.OTHER if is_program or (watch and name.endswith(reading.CODE)) else None

    def _is_of_a_bare_repository(self, file: File) -> bool:
        tops = folder_of(file.path, self._bare)
        return any(reading.is_of_git(f".git/{file.path[len(top) :].lstrip('/')}") for top in tops)


def is_installed(plugin: str) -> bool:
    return f"/{posixpath.dirname(plugin)}".endswith(f"/{brought.PLUGINS}")


def folder_of(path: str, folders: Collection[str]) -> list[str]:
    """Those of `folders` that hold it, the nearest first."""
    parts = path.split("/")
    above = ("/".join(parts[:length]) for length in reversed(range(len(parts))))
    return [folder for folder in above if folder in folders]


def is_shell(file: File) -> bool:
    return reading.name_of(file).endswith(_SHELL_ENDINGS) or bool(
        _SHEBANG.match(reading.head(file))
    )


def runs_as_shell(file: File) -> bool:
    """If it is started by its own name. Text that names no interpreter is given to `sh`."""
    return is_shell(file) or _is_plain_text(file)


def _is_plain_text(file: File) -> bool:
    return reading.is_text(file) and not is_code(file)


def is_code(file: File) -> bool:
    """Such a file is either read as code, or listed for its language."""
    return reading.name_of(file).endswith(reading.CODE) or reading.head(file).startswith(b"#!")


def _is_recipe(file: File, path: str) -> bool:
    if not path.lower().endswith((*brought.RECIPE_ENDINGS, ".yml")):
        return False
    if _IN_RECIPES.search(path):
        return True
    syntax = "json" if path.lower().endswith(".json") else "yaml"
    try:
        data = file.read(document.MAX_BYTES)
        if b"title" not in data or not re.search(b"prompt|instructions", data):
            return False
        keys = brought.body(documents.load(data, syntax, path)).keys()
    except (Refused, OSError):
        return brought.is_titled(file.location)  # a template need not be YAML yet
    return "title" in keys and not keys.isdisjoint(("prompt", "instructions"))

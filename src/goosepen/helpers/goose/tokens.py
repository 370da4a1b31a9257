"""Lending a provider's token cache to a pen, and taking back only renewed tokens.

The pen gets a copy: in the real cache it could leave a link, or the address of another server,
for an unsandboxed Goose to follow. But renewing a token often retires the old one, so the user
would be signed out if nothing came back.
"""

import json
import re

from goosepen.base.errors import Refused
from goosepen.base.files import write_atomically
from goosepen.base.paths import entries, follow
from goosepen.helpers.goose import document
from goosepen.helpers.goose.document import Table

# The folder, in Goose's config folder, where a provider keeps its sign-in.
TOKEN_CACHES = {
    "chatgpt_codex": "chatgpt_codex",
    "databricks": "databricks/oauth",
    "databricks_v2": "databricks/oauth",
    "gemini_oauth": "gemini_oauth",
    "github_copilot": "githubcopilot",
    "huggingface": "huggingface/oauth",
    "kimi_code": "kimicode",
    "xai_oauth": "xai_oauth",
}
STORES = ("secrets.yaml", *(cache.partition("/")[0] for cache in TOKEN_CACHES.values()))
_RENEWED = ("access_token", "refresh_token", "id_token", "expires_at")
_TOKEN = re.compile(r"[!-~]{1,16384}")


def read_cache(config_folder: str, cache: str) -> dict[str, bytes]:
    """The files of a cache, by their paths in the config folder. Some have a folder per host."""
    top = entries(f"{config_folder}/{cache}")
    found = [*top, *(each for e in top if e.is_dir() for each in entries(e.path))]
    return {
        entry.path[len(config_folder) + 1 :]: document.read(entry.path) or b""
        for entry in found
        if entry.name.endswith(".json") and entry.is_file()
    }


def take_back(name: str, lent: bytes, copy_folder: str, config_folder: str) -> bool:
    """Put the tokens that the pen renewed in its copy of a file into the real one."""
    copy, real = f"{copy_folder}/{name}", follow(f"{config_folder}/{name}")[0]
    try:
        if follow(copy)[1] or document.read(real) != lent:  # a link, or renewed elsewhere since
            return False
        before = document.json_table(lent, real)
        after = _renewed(before, document.json_table(document.read(copy) or b"", copy))
    except Refused:
        return False
    if after != before:
        write_atomically(real, json.dumps(after).encode())
    return after != before


def _renewed(old: Table, new: Table) -> Table:
    """`old`, with new values for the tokens that it already has and for nothing else."""
    merged = dict(old)
    renewable = _RENEWED if "refresh_token" in old else ()  # others can be fetched again
    for key, value in old.items():
        offered = new.get(key)
        if isinstance(value, dict) and isinstance(offered, dict):
            merged[key] = _renewed(value, offered)
        elif key in renewable and isinstance(offered, str | int) and _TOKEN.fullmatch(str(offered)):
            merged[key] = offered
    return merged

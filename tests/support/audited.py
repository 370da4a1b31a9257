"""Running one of the audit's checks in process, on files that a test writes."""

import json
import os
import time
from dataclasses import replace

from goosepen.tools.audit.findings import Fact, File, Finding


def file_at(path, name=None, **changes):
    status = os.stat(path)
    return replace(File(name or path.name, str(path), status.st_size, status.st_mode), **changes)


def results(check, files):
    return list(check(files, time.monotonic() + 60, lambda path: None))


def written(folder, contents):
    """By name: text, bytes, or data to be written as JSON."""
    files = []
    for name, content in contents.items():
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        files.append(file_at(path, name))
    return files


def rules(found):
    return sorted((each.rule, each.severity) for each in found if isinstance(each, Finding))


def facts(found, path=None):
    return {f.name: f.value for f in found if isinstance(f, Fact) and path in (None, f.path)}

"""Runs in a pen that reaches only OSV.

`query` prints a line for each malware advisory. `list` writes every advisory to a file.
"""

from __future__ import annotations

import json
import sys
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SECONDS = 25  # of silence; OSV may search for 20 before it sends a page
MOST_PAGES = 100
MOST_BYTES = 32 << 20
AT_ONCE = 8


def main() -> None:
    settings = json.loads(Path(__file__).with_name("settings.json").read_bytes())
    if sys.argv[1] == "list":
        sys.exit(write_all(settings))
    problem = None
    for query in settings["queries"]:
        try:
            report(settings["endpoint"], query)
        except Exception as error:
            problem = described(error)
    sys.exit(problem)


def report(endpoint: str, query: dict[str, Any]) -> None:
    package = query.get("commit") or f"{query['package']['name']} {query['version']}"
    for advisory in advisories(endpoint, query):
        if name := next(filter(is_malware, (advisory["id"], *aliases_of(advisory))), None):
            print(f"{name[:40]} for {package} ({summary_of(advisory)})", flush=True)


def write_all(settings: dict[str, Any]) -> str | None:
    """A line is the number of a query, and five texts. The first failure ends it."""
    from concurrent.futures import ThreadPoolExecutor

    def rows(query: dict[str, Any]) -> list[list[str]]:
        found = advisories(settings["endpoint"], query)
        return [row(each, query["package"]) for each in found if not each.get("withdrawn")]

    with Path(settings["folder"], "advisories").open("w") as file:
        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            for number, answer in enumerate(pool.map(rows, settings["queries"])):
                file.writelines(json.dumps([number, *each]) + "\n" for each in answer)
        except Exception as error:
            return described(error)
        finally:
            pool.shutdown(cancel_futures=True)
    return None


def row(advisory: dict[str, Any], package: dict[str, str]) -> list[str]:
    """Its id, its other ids, its summary, how severe it is, and the versions that mend it."""
    fixed = [
        event["fixed"]
        for affected in advisory.get("affected") or ()
        if affected.get("package", {}).get("name", "").lower() == package["name"].lower()
        and affected["package"].get("ecosystem") == package["ecosystem"]
        for span in affected.get("ranges") or ()
        for event in span.get("events") or ()
        if "fixed" in event and span.get("type") != "GIT"
    ]
    aliases = " ".join(aliases_of(advisory))
    severity = str((advisory.get("database_specific") or {}).get("severity", ""))
    texts = (advisory["id"], aliases, summary_of(advisory), severity, ", ".join(fixed))
    return [text[:400] for text in texts]


def advisories(endpoint: str, query: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for _ in range(MOST_PAGES):
        page = ask(endpoint, query)
        if not is_page(page):
            raise OSError("its answer is not OSV's")
        yield from page.get("vulns") or ()
        if not page.get("next_page_token"):
            return
        query = {**query, "page_token": page["next_page_token"]}
    raise OSError(f"its answer has over {MOST_PAGES} pages")


def is_page(page: object) -> bool:
    """Where OSV knows of nothing, it answers with an empty object."""
    if not isinstance(page, dict):
        return False
    if "vulns" in page:
        return isinstance(page["vulns"], list | None)
    return not page or "next_page_token" in page


def is_malware(name: str) -> bool:
    return name.startswith("MAL-")


def aliases_of(advisory: dict[str, Any]) -> list[str]:
    """Those of malware come first, so that they are not cut off."""
    return sorted(advisory.get("aliases") or (), key=is_malware, reverse=True)


def summary_of(advisory: dict[str, Any]) -> str:
    return " ".join(str(advisory.get("summary") or "no summary").split())[:200]


def described(error: Exception) -> str:
    if isinstance(error, OSError):
        return str(error)
    return f"its answer was not understood ({type(error).__name__})"  # its text may quote the URL


def ask(endpoint: str, query: dict[str, Any]) -> Any:
    headers = {"Content-Type": "application/json", "User-Agent": "goosepen"}
    request = urllib.request.Request(endpoint, json.dumps(query).encode(), headers)
    with urllib.request.urlopen(request, timeout=SECONDS) as response:
        return json.loads(response.read(MOST_BYTES))


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    main()

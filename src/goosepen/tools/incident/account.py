"""What a session's journal says its pens were given, and where their secrets went."""

from datetime import datetime
from typing import Any

from goosepen.base.paths import within
from goosepen.helpers.journal import lines
from goosepen.helpers.journal.reader import Reader
from goosepen.policy.model import HIDE, READ, WRITE

AGENT = "agent"  # the session's own pen, whose records name none
_ASKED = ("--", "/")  # how the origin begins of a rule that the user asked for


class Account:
    def __init__(self) -> None:
        self.started: float | None = None
        self.reads_anywhere = False
        self.project: str | None = None
        self.pens: dict[int, str] = {}  # by the pid of its first process
        self.readable: list[str] = []
        self.asked: dict[str, str] = {}  # the paths among those that the user named, and for whom
        self.named: set[str] = set()  # the words of the commands that goosepen started
        self.hidden: list[str] = []
        self.allowed: list[str] = []  # variables
        self.gated: dict[str, dict[str, set[str]]] = {}  # each pen's secrets, and their hosts
        self.used: dict[str, set[str]] = {}
        self.strayed: dict[str, set[str]] = {}
        self.doubts: set[str] = set()

    def read(self, journal: str) -> None:
        with Reader(journal) as reader:
            for line in reader.read():
                if line.problem:
                    self.doubts.add("the journal has been altered")
                try:
                    self._take(line.record or {"kind": ""})
                except (LookupError, TypeError, ValueError, AttributeError):
                    self.doubts.add("some of the journal's records could not be understood")

    def could_read(self, path: str) -> bool:
        """Whether a rule in the journal opens it."""
        above = [each for each in (*self.readable, *self.hidden) if within(path, each)]
        return bool(above) and max(above, key=len) not in self.hidden

    def _take(self, record: dict[str, Any]) -> None:
        kind, pen = record["kind"], record.get("pen", AGENT)
        if kind == lines.START:
            self.started = datetime.fromisoformat(record["time"]).timestamp()
            self.project = record["project"]
            self.named.update(record["command"])
        elif kind == lines.POLICY:
            self.allowed = record["variables_allowed"]
            self.reads_anywhere = record["profile"].startswith("permissive")
            self._gate(pen, record["secrets"])
            for rule in record["paths"]:
                self._path(pen, rule["access"], rule["path"], rule["origin"].startswith(_ASKED))
        elif kind == "pen_policy":
            self._gate(pen, record["uses"].split())
            self.named.update(record["command"].split())
            for rule in filter(None, record["paths"].split(", ")):
                access, _, path = rule.partition(" ")
                self._path(pen, access, path, asked=True)
        elif kind == "pen":
            self.pens[record["pid"]] = pen
        elif kind in ("secret", "stray"):
            hosts = (self.used if kind == "secret" else self.strayed).setdefault(
                record["name"], set()
            )
            hosts.add(f"{record['host']}:{record['port']}")
        elif kind == lines.DROPPED:
            self.doubts.add(f"the journal has lost {record['what']} records")

    def _gate(self, pen: str, rules: list[str]) -> None:
        secrets = self.gated.setdefault(pen, {})
        for name, _, host in (rule.partition("@") for rule in rules):
            secrets.setdefault(name, set()).add(host)

    def _path(self, pen: str, access: str, path: str, asked: bool) -> None:
        if access == HIDE:
            self.hidden.append(path)
        elif access in (READ, WRITE):
            self.readable.append(path)
            if asked:
                self.asked.setdefault(path, pen)

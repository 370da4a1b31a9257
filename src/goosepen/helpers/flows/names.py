"""What the name of a tool or of an argument says, in the words that all servers use.

No name makes a tool count as one that only reads.
"""

import re
from functools import lru_cache
from itertools import takewhile

# What an argument is.
TEXT = "text"  # something written, and not where it goes
PARTY = "party"  # who gets something
LINK = "link"  # a URL or a host
PLACE = "place"  # where something is done
NUMBER = "number"  # the id of what it is done to
PATH = "path"
OTHER = "other"

_ROLES = {
    TEXT: """body text content message msg subject title description comment note summary query
        search keyword pattern prompt caption snippet bio review reason memo observation html
        markdown detail question answer reply thought instruction excerpt preview""",
    PARTY: """cc bcc recipient receiver addressee email mail mailbox phone mobile user username
        login handle member participant attendee guest invitee assignee reviewer collaborator
        principal grantee payee beneficiary account iban wallet contact customer""",
    LINK: "url uri link href endpoint webhook host hostname domain website callback",
    PLACE: """to destination dest target channel room chat group team org organization organisation
        owner repo repository remote branch ref base bucket topic queue workspace project namespace
        database server""",
    NUMBER: "id uuid guid number",
    PATH: "path file filename filepath folder directory dir cwd",
}
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words.split()}
_SAYS_NOTHING = ("name", "names", "address", "addresses", "addr", "list", "slug")
_DESTROYING = """delete del remove rm drop destroy erase purge wipe truncate clear cancel revoke
    reset terminate kill uninstall discard trash prune deactivate disable ban unlink"""
_SENDING = """send post push publish upload share forward reply invite transfer pay submit deploy
    notify export grant"""
_CHANGING = """send post reply invite create add append insert update set edit write save move
    rename mark schedule reschedule reserve book assign close remove delete cancel share pay"""
_DESTROYS, _SENDS = frozenset(_DESTROYING.split()), frozenset(_SENDING.split())
_CHANGES = frozenset(_CHANGING.split())
# By an argument's last word: what a value, or a statement within it, begins with if it destroys.
_ORDERS = dict.fromkeys(("action", "operation", "op", "method", "verb", "command"), _DESTROYS)
_ORDERS |= dict.fromkeys(("sql", "statement", "query"), frozenset(("delete", "drop", "truncate")))
_PERHAPS_LINKS = frozenset(("site", "page", "source", "src", "address", "target", "location"))
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LONGEST = 256


@lru_cache(4096)
def _words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


def role(name: str) -> str:
    """By its last telling word. `user_id` and `phone_number` are parties too."""
    return _role(name[:_LONGEST])


@lru_cache(4096)
def _role(name: str) -> str:
    roles = [
        _ROLE_OF.get(word) or _ROLE_OF.get(word.removesuffix("s"), OTHER)
        for word in _words(name)
        if word not in _SAYS_NOTHING
    ]
    *_, before, last = OTHER, OTHER, *roles
    return PARTY if last == NUMBER and before == PARTY else last


def destroys(tool: str) -> bool:
    return not _DESTROYS.isdisjoint(_words(tool))


def orders_destruction(argument: str, value: str) -> bool:
    """As `action: "delete"` does, or a statement that begins with DROP."""
    *_, last = "", *_words(argument[:_LONGEST])
    if not (verbs := _ORDERS.get(last)):
        return False
    if last == "command":  # as in `aws ec2 terminate-instances`
        words = takewhile(lambda word: word[0] != "-", value.split(maxsplit=4)[:4])
        if any(word.partition("-")[0] in verbs for word in words):
            return True
    firsts = (_WORD.search(statement[:_LONGEST]) for statement in value.split(";"))
    return any(first and first[0].lower() in verbs for first in firsts)


def may_be_a_link(name: str) -> bool:
    return not _PERHAPS_LINKS.isdisjoint(_words(name[:_LONGEST])[-1:])


def only_changes(tool: str) -> bool:
    """Its answer tells of the change. That of `execute_sql` or `run` may hold anything."""
    return not _CHANGES.isdisjoint(_words(tool))


def is_of_a_place(name: str) -> bool:
    """As `chat_id` is."""
    return any(_role(word) == PLACE for word in _words(name[:_LONGEST]))


def lists(tool: str) -> bool:
    """Given a path, such a tool returns records about files, and not what somebody wrote there."""
    return not {"search", "list", "find"}.isdisjoint(_words(tool))


def sends(tool: str) -> bool:
    return not _SENDS.isdisjoint(_words(tool))

"""All that an agent's pen can ask of the host.

A request is one datagram, `VERB TEXT`, with descriptors. The first descriptor is the shim's own
connection. Anything that the table does not allow is an error.
"""

from __future__ import annotations

import os
import stat

from goosepen.base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

SHELL, EXTENSION = "shell", "extension"
MAX_BYTES = 132 * 1024  # a whole command, so that it is masked before it is cut


class Form(Record):
    descriptors: int
    listed: bool  # the text must be a name that the host has; else it is only journaled


FORMS = {
    SHELL: Form(descriptors=1, listed=False),  # the connection is handed to the shell pen
    EXTENSION: Form(descriptors=4, listed=True),  # then stdin, stdout and stderr
}


class BadRequest(Exception):
    pass


class NotListed(BadRequest):
    """Well formed, so an honest agent may send it."""


def parse(data: bytes, descriptors: Sequence[int], names: Collection[str]) -> tuple[str, str]:
    """The verb and its text. Raises BadRequest."""
    if len(data) > MAX_BYTES:
        raise BadRequest("too long")
    verb, _, text = data.decode("utf-8", "replace").partition(" ")
    form = FORMS.get(verb)
    if form is None:
        raise BadRequest("no such request")
    if len(descriptors) != form.descriptors:
        raise BadRequest(f"{verb} takes {form.descriptors} descriptors")
    if form.listed and text not in names:
        raise NotListed(f"did not start the {verb} {text[:80]!r}")
    if not stat.S_ISSOCK(os.fstat(descriptors[0]).st_mode):
        raise BadRequest("no connection to answer on")
    return verb, text

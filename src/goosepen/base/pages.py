"""One HTML page that loads nothing and runs nothing, and in which every value stays text."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from goosepen.base.messages import printable


def render(module: str, **fields: object) -> str:
    """From the `.html` and `.css` files beside `module`, which get `style` and `style_hash`."""
    style = Path(module).with_suffix(".css").read_text()
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    template = environment.from_string(Path(module).with_suffix(".html").read_text())
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return template.render(style=Markup(style), style_hash=digest, **fields)


def _visible(value: object) -> object:
    """A direction mark could make a name or a line of code read as another."""
    return printable(value) if type(value) is str else value

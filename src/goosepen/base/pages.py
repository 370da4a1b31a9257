"""One HTML page that loads nothing and runs nothing, and in which every value stays text."""

import base64
import hashlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from goosepen.base.messages import printable


def render(module: str, **fields: object) -> str:
    """From the `.html` and `.css` templates beside `module`. The first gets the second as `style`.

    A template names another by its path in the package.
    """
    package = Path(__file__).parents[1]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=_visible,
    )
    name = Path(module).relative_to(package).with_suffix("")
    style = environment.get_template(f"{name}.css").render()
    template = environment.get_template(f"{name}.html")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return template.render(style=Markup(style), style_hash=digest, **fields)


def _visible(value: object) -> object:
    """A direction mark could make a name or a line of code read as another."""
    return printable(value) if type(value) is str else value

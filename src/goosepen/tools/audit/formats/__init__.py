"""A report as text. Each module has a `render(report) -> str`."""

MODULES = {"text": "text", "json": "data", "sarif": "sarif", "html": "page"}

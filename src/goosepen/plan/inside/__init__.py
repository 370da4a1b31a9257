"""Scripts that run inside a pen, with `python -IS`. They import nothing of goosepen's."""

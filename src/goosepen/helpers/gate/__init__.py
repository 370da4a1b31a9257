"""The gate: the only way out of a pen that has a host list.

The modules here parse and decide, and do no I/O. Those in `shell` move the bytes.
"""

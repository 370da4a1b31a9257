"""The broker: the process with no rights that every message to or from an extension goes through.

A core parses and decides, and does no I/O. `shell` moves the bytes.
"""

"""Overwrites an extension's secrets on their way to its client.

    client ─▶ broker ─▶ pen
    client ◀─ masker ◀─ broker ◀─ pen

entry       the process
masking     how it overwrites them
spellings   what it looks for
"""

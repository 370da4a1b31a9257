"""Incident response: freeze a suspect, capture evidence, and say what to rotate.

    freezing/      finding the suspect, and the process that keeps it frozen
    capture.py     the collectors, in order
    changes.py     what the session changed, from its checkpoints
    credentials/   the rotation list
    bundle/        the sealed file: writing, reading, keys
    report/        a bundle in words and as a page
    system.py      all that depends on the operating system: linux/, or portable.py

The suspect runs until it is frozen, so what freezes it imports no `re`, `typing` or `json`.
"""

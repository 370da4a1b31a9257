"""What each session did, as hash-chained JSON Lines. docs/journal.md gives the format.

Every run imports `writer`, `lines` and `masking`, so those three import next to nothing.
"""

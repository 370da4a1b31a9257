"""The sealed file: a tar archive, in zstd, in age. docs/incident.md describes it."""

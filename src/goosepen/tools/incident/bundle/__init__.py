"""The sealed file: a tar archive, in zstd, in age. docs/bundles.md describes it."""

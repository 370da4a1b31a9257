"""Goose in a pen: its command line, its files, and the few secrets that it needs."""

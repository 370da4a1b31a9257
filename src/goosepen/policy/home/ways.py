"""The ways in which a folder is searched for secrets, and a file examined."""

# How a folder is searched.
DOCUMENTS = "documents"  # for files that are secrets
SETTINGS = "settings"  # likewise, and every other file is examined
SHELL = "shell"  # likewise, as a shell's start-up file
PROGRAMS = "programs"  # as settings, but only its own files, and only those named like settings
CACHE = "cache"  # only for the logs and histories at its top
# How a file is examined, beside SETTINGS and SHELL.
KEY = "key"  # whether it is a private key or a login
DATA = "data"  # a document named like settings or a login, which is hidden if it holds one
VALUES = "values"  # a start-up file that is there to hold secrets, so no plain value is kept
UNKNOWN = "unknown"  # an unlisted program's settings, which the least doubt hides
SCRIPT = "script"  # a program of the user's, which loses only what is surely a secret
LINK = "link"  # among settings: it is followed, and then examined

MAX_FILE_BYTES = 512 * 1024

"""The flow guard: it holds an effect whose destination came from outside, and not from the person.

Whoever sees a text reduces it to digests: a broker for its extension, and the journal's process for
the shell and for what the person typed. The guard compares digests, and never sees a text.

    addresses   finding mail addresses, URLs, hosts and accounts, each in one spelling
    readings    what a result shows, and how far it can vouch for a destination
    calls       what a tool call would do, and to whom
    commands    the same for a shell command, by its text
    core        what the session has been told and has read, and the verdict. It does no I/O
    entry       the guard's process
"""

"""The relay: MCP on stdio at one end, and a remote server's streamable HTTP at the other.

It is the command of a remote extension's pen, so the broker stands before it as before any server
and nothing here is trusted. It uses the standard library alone.

__main__    the program, and how it is told where to go
relay       each of the client's messages, and its one answer
session     the two eras: handshake, session and its renewal, or mirrored headers
exchange    one request, and the messages that answer it
web         HTTP through the gate
events      server-sent events
mirror      the headers that repeat parts of a request, since 2026-07-28
bounds      limits on size and time
"""

SETTING = "GOOSEPEN_REMOTE"  # the variable that holds the URL and headers, in JSON

"""OAuth sign-ins: making one, keeping it, and renewing it while pens use it.

    pen ── gate ── keeper ── client ── authorization server

A pen has a stand-in. For each request its gate asks the keeper for the access token. The keeper
can use only that sign-in's folder, and has no network. The client has the network and no files,
and is the only one that parses what a server or a browser sends. `ext login` starts one too.

model        a sign-in, and what the processes tell each other
store        its file and its lock
agent_file   a sign-in that an agent keeps in a file of its own
renewal      when to renew, and how no session loses a token to another
keeper       the keeper's process
client       the client's process, and the line to it
urls         which URLs can have a part in it
web          HTTP, under the gate's rules for addresses
tokens       the token endpoint, and revocation
signing_in   registration, the browser and the code
callback     the browser's return
discovery    from an MCP server's URL to its authorization server

Only `discovery` knows of MCP.
"""

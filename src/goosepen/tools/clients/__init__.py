"""The MCP servers that other programs have configured, and leading them through `ext run`.

`find` names the config files and opens none. `parse` turns one's bytes into servers and does no
I/O, so it can run in a pen. `read` fetches those bytes.
"""

from goosepen.plan.clients.places import CLIENTS, Config, find, read
from goosepen.plan.clients.servers import Server, parse

__all__ = ["CLIENTS", "Config", "Server", "find", "parse", "read"]

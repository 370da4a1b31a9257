"""Reading the settings of other programs, and the MCP servers that they have configured."""

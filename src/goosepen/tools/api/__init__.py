"""`goosepen.run`: `client` is in the caller's process, and `server` in a new one."""

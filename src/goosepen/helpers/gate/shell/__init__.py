"""The gate's sockets and threads: one thread for each connection, which waits only in `poll`."""

"""The gossip protocol, free of I/O: the caller owns sockets and time."""

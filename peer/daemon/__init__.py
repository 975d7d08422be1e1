"""One peer as a process: sockets, store, configuration and the HTTP API."""

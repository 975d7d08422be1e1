"""The `driftpeer` command: one small module per subcommand."""

"""What a site does to its rows before anything about them leaves it."""

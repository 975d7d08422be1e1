"""Models and learners. Nothing here touches a socket, clock, file or global random state."""

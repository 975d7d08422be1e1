"""driftpeer: gossip learning that follows concept drift."""

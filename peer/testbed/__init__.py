"""Real peers on one machine, with faults injected from outside, and a dashboard to watch them."""

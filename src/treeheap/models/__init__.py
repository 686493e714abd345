"""The networks, behind one `encode` and `step` interface."""

"""A whole cluster on one machine, for `roost up` and `roost demo`."""

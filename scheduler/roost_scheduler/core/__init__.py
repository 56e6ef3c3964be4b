"""Every decision that the scheduler makes, as a plain state machine with no I/O and no clock."""

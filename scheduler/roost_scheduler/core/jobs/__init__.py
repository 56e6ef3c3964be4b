"""Jobs, their runs, and the workers of those."""

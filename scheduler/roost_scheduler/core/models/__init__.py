"""Models, their versions, and the copies of those."""

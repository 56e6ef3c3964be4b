"""Where things go: what they ask for, who has room, and what must make way."""

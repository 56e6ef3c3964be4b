"""The scheduler: a core that decides, and the API, store and routing around it."""

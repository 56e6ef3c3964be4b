"""Envoy itself: its bootstrap, its Lua filter and its process."""

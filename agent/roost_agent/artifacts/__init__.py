"""Fetches artifacts, and keeps them for as long as their copies live or may come back."""

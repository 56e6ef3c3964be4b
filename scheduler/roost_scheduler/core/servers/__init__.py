"""Servers and their replicas."""

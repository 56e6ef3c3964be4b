"""The gateway: Envoy carries the traffic, and the scheduler tells it where."""

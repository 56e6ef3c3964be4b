"""What the gateway and the agent both need to run an Envoy."""

"""What the scheduler and Envoy say to each other."""

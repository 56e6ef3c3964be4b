"""What the scheduler, the agent and the client must agree on."""

"""Where the core's records outlive the process."""

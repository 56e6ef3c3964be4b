"""What the gateways are told, and what they tell back."""

"""The kinds of model that MLServer has no runtime for, or none that takes plain rows."""

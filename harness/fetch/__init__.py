"""The fetch stage: from a pin to its tree in the cache."""

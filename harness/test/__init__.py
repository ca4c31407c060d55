"""The test stage: head's outputs against the reference, as pytest tests."""

"""The pins stage: finding, verifying, explaining and moving pins."""

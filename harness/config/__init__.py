"""The files that a user writes, read into typed values."""

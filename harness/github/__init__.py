"""GitHub: its REST API, and the files through which a step talks to its runner."""

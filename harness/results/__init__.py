"""What the stages hand on: the manifest of what was built, and results as JUnit and JSON."""

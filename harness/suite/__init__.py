"""The suite stage: runs a project's own tests, in one side's own build."""

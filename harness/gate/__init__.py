"""The gate: from a plan and its results to a verdict."""

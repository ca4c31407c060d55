"""What an upstream publishes: its git history, or its releases on a package index."""

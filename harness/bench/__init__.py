"""The bench stage: head's time against base's, from launches that take turns."""

"""What the compiled code shows, with no GPU."""

"""The edges of the program: processes, git, the cache and the machine itself."""

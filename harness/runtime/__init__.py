"""Runs kernels, each side in a worker process of its own. Only the worker imports torch."""

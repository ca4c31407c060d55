"""Decides whether a GPU kernel pin bump may merge.

The public interface is the command line, its files and `include/kernel_harness.h`.
The only public Python name is `__version__`.
"""

__version__ = "0.1.0"

"""Runs kernels. The coordinator makes inputs and checks outputs. Each side's worker only launches.

The processes share one block of device memory, the arena. The reference is computed once for both
sides, outside the arena, where no kernel can overwrite it.
"""

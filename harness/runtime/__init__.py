"""Runs kernels. A referee makes inputs and judges outputs, and each side's worker only launches.

They are separate processes that share one block of the device's memory, the arena. So a reference
is computed once for both sides, and lies where no kernel can write. Only the referee imports torch.
"""

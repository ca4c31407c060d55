"""Compiles a kernel that is written in Python ahead of time, into an ordinary library.

The user's function is called on each case with symbolic arguments. What it launches is compiled,
and the path that it took becomes one branch of a C++ function.
"""

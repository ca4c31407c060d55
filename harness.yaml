# Marks this folder as a project: pins/ and kernels/ lie beside it. Every key has a default.
format: 1

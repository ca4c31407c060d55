# The CuTe DSL, which compiles FlashAttention-4.
pypi: nvidia-cutlass-dsl
version: "4.9.0"
sha256: "ebe9d83514f2316f826fa948bdcd19255101ad36458a2965426298b5d0430190"

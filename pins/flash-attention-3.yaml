# FlashAttention-3's C++, as this release of xformers carries it. flash-attn's releases lack it.
pypi: xformers
version: "0.0.34"
sha256: "716bd9ffe61f46c2cc0536abf8b8c43ec594bea47a49394ea5cfa417e9de6a6f"
subdir: third_party/flash-attention

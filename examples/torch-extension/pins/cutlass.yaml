file: third_party/cutlass

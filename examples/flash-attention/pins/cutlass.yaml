file: csrc/cutlass

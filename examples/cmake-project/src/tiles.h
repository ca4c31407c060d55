#pragma once
#include <cutlass/fast_math.h>

// Numbers the tiles of a matrix, row by row.
class Tiles {
 public:
  Tiles(int rows, int columns, int side)
      : down_(cutlass::ceil_div(rows, side)), across_(cutlass::ceil_div(columns, side)) {}

  int count() const { return down_ * across_.divisor; }
  void locate(int tile, int &row, int &column) const { across_(row, column, tile); }

 private:
  int down_;
  cutlass::FastDivmod across_;
};

#include <string>

#include "tiles.h"

int main(int, char **argv) {
  const Tiles tiles(129, 300, 64);
  if (std::string(argv[1]) == "counts") return tiles.count() != 15;
  int row, column;
  tiles.locate(7, row, column);
  return row != 1 || column != 2;
}

cmake_minimum_required(VERSION 3.21)
project(tiles CXX)

include(FetchContent)
FetchContent_Declare(cutlass
  GIT_REPOSITORY https://github.com/NVIDIA/cutlass
  GIT_TAG v3.8.0
  SOURCE_SUBDIR include)  # Only its headers are wanted, and that folder has no CMakeLists.txt.
FetchContent_MakeAvailable(cutlass)

set(CUDA_HOME $ENV{CUDA_HOME} /usr/local/cuda)
find_path(CUDA_HEADERS cuda_runtime.h PATHS ${CUDA_HOME} PATH_SUFFIXES include REQUIRED)

add_executable(test_tiles tests/test_tiles.cpp)
target_compile_features(test_tiles PRIVATE cxx_std_17)
target_include_directories(test_tiles PRIVATE src)
target_include_directories(test_tiles SYSTEM PRIVATE
  ${cutlass_SOURCE_DIR}/include ${CUDA_HEADERS} ${CUDA_HEADERS}/cccl)

enable_testing()
foreach(name counts locates)
  add_test(NAME ${name} COMMAND test_tiles ${name})
endforeach()

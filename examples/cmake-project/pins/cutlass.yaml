file: CMakeLists.txt

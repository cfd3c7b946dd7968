cmake_minimum_required(VERSION 3.20)
project(traps C CXX)
set(CMAKE_CXX_STANDARD 17)
# None of these may reach a mutant's verdict.
set(CMAKE_BUILD_TYPE Release)
set(CMAKE_CXX_COMPILER_LAUNCHER false)
add_compile_options(-Wall -Werror)

add_library(old SHARED src/old.c)
target_compile_options(old PRIVATE -std=c89 -pedantic -Wextra -Wunused-macros)

enable_testing()
foreach(variant WIDE NARROW)
  add_executable(${variant}_test tests/traps_test.cc)
  target_compile_definitions(${variant}_test PRIVATE ${variant} UNIT="${CMAKE_SOURCE_DIR}/src/traps.cc")
  target_link_libraries(${variant}_test old)
  add_test(NAME ${variant} COMMAND ${variant}_test)
endforeach()

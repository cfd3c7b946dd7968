cmake_minimum_required(VERSION 3.20)
project(host-tests CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(GTest REQUIRED)

# The prepare step has made these.
get_filename_component(MADE ../../build ABSOLUTE)
set(UNIT "${MADE}/hipify/src/mailbox_tmp.cc")

# RCCL's tests check in this way that the unit still has the lines which they rely on.
file(STRINGS "${UNIT}" found REGEX "box->capacity = capacity")
if(NOT found)
  message(FATAL_ERROR "mailbox.cc has changed")
endif()

add_executable(UnitTestsMicroMailbox mailbox-test.cc)
target_compile_definitions(UnitTestsMicroMailbox PRIVATE UNIT="${UNIT}" __HIP_PLATFORM_AMD__)
target_include_directories(UnitTestsMicroMailbox PRIVATE "${MADE}/fake-hip/include")
target_link_libraries(UnitTestsMicroMailbox GTest::gtest_main "${MADE}/fake-hip/lib/libamdhip64.so")

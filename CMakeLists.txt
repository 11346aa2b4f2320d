cmake_minimum_required(VERSION 3.18...4.1)
project(p2o_ext LANGUAGES CXX)

option(P2O_EXT_WERROR "Treat compiler warnings, and a symbol defined twice, as errors" OFF)
option(P2O_EXT_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS mappers/*.cc)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_include_directories(_core PRIVATE mappers)
target_precompile_headers(_core PRIVATE mappers/core/mapper.h)
set_target_properties(_core PROPERTIES CXX_STANDARD 17 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF)

if(NOT MSVC)
  # Mappers spend their time in Python's emitter, so optimising them only slows the build.
  target_compile_options(_core PRIVATE -O0 -Wall -Wextra $<$<BOOL:${P2O_EXT_WERROR}>:-Werror>)
endif()
if(P2O_EXT_WERROR AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_custom_command(TARGET _core PRE_LINK COMMAND_EXPAND_LISTS VERBATIM
    COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/check_symbols.py --nm ${CMAKE_NM}
            "$<FILTER:$<TARGET_OBJECTS:_core>,INCLUDE,[.]o$>")
endif()
if(P2O_EXT_SANITIZE)
  target_compile_options(_core PRIVATE -g -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(_core PRIVATE -fsanitize=address,undefined)
endif()

install(TARGETS _core DESTINATION p2o_ext)

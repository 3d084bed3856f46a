# find_package(Tilesmith) gives the targets Tilesmith::tilesmith and Tilesmith::simulator, and
# tilesmith_add_set. See share/doc/tilesmith/docs/install.md.
if(CMAKE_VERSION VERSION_LESS 3.19)
  set(Tilesmith_FOUND FALSE)
  set(Tilesmith_NOT_FOUND_MESSAGE "Tilesmith's package needs CMake 3.19 or later")
  return()
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.19...3.25)

# By the real path, since /lib is often a link to /usr/lib.
file(REAL_PATH "${CMAKE_CURRENT_LIST_DIR}" Tilesmith_PREFIX)
get_filename_component(Tilesmith_PREFIX "${Tilesmith_PREFIX}/../../.." ABSOLUTE)
if(NOT TARGET Tilesmith::tilesmith)
  add_executable(Tilesmith::tilesmith IMPORTED)
  set_target_properties(Tilesmith::tilesmith PROPERTIES
    IMPORTED_LOCATION "${Tilesmith_PREFIX}/bin/tilesmith")
endif()
if(NOT TARGET Tilesmith::simulator AND EXISTS "${Tilesmith_PREFIX}/lib/libtilesmith-sim.so")
  add_library(Tilesmith::simulator MODULE IMPORTED)
  set_target_properties(Tilesmith::simulator PROPERTIES
    IMPORTED_LOCATION "${Tilesmith_PREFIX}/lib/libtilesmith-sim.so")
endif()
# Functions are global, and imported targets are not.
set_property(GLOBAL PROPERTY TILESMITH_PROGRAM "${Tilesmith_PREFIX}/bin/tilesmith")

# Makes the build configure again when one of these files, or a file in one of these folders, changes.
function(_tilesmith_watch)
  foreach(path IN LISTS ARGN)
    get_filename_component(path "${path}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_SOURCE_DIR}")
    if(IS_DIRECTORY "${path}")
      file(GLOB_RECURSE path CONFIGURE_DEPENDS "${path}/*")
    endif()
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endforeach()
endfunction()

# The set is generated while configuring, since its list of kernels shapes the build.
function(tilesmith_add_set target)
  set(single CONFIG PREFIX TEMPLATES)
  set(repeated ARCH FOR ONLY TUNING)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "${single}" "${repeated};OPTIONS;DEPENDS")
  if(DEFINED given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tilesmith_add_set: unknown argument ${given_UNPARSED_ARGUMENTS}")
  elseif(DEFINED given_KEYWORDS_MISSING_VALUES)
    list(REMOVE_ITEM given_KEYWORDS_MISSING_VALUES OPTIONS DEPENDS)
  endif()
  if(given_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "tilesmith_add_set: ${given_KEYWORDS_MISSING_VALUES} needs a value")
  elseif(NOT DEFINED given_CONFIG)
    message(FATAL_ERROR "tilesmith_add_set needs CONFIG, a file or a stock config's name")
  endif()

  list(REMOVE_ITEM single CONFIG)
  set(arguments "")
  foreach(keyword IN LISTS single repeated)
    string(TOLOWER ${keyword} option)
    foreach(value IN LISTS given_${keyword})
      list(APPEND arguments "--${option}" "${value}")
    endforeach()
  endforeach()
  get_property(program GLOBAL PROPERTY TILESMITH_PROGRAM)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.tilesmith")
  execute_process(
    COMMAND "${program}" generate "${given_CONFIG}" -o "${folder}/set" --json ${arguments}
      ${given_OPTIONS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    RESULT_VARIABLE status OUTPUT_VARIABLE summary)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "tilesmith could not generate ${target} (${status}); its message is above")
  endif()

  _tilesmith_watch("${program}" ${given_FOR} ${given_TEMPLATES} ${given_DEPENDS})
  foreach(table IN LISTS given_TUNING)
    if(NOT table MATCHES "[./]") # a stock table
      get_filename_component(programs "${program}" DIRECTORY)
      set(table "${programs}/../share/tilesmith/configs/tuning/${table}.txt")
    endif()
    _tilesmith_watch("${table}")
  endforeach()
  string(JSON count LENGTH "${summary}" config_files)
  math(EXPR last "${count} - 1")
  foreach(index RANGE ${last})
    string(JSON file GET "${summary}" config_files ${index})
    _tilesmith_watch("${file}")
  endforeach()

  set(TILESMITH_TARGET ${target})
  add_subdirectory("${folder}/set" "${folder}/build")
  set_target_properties(${target} PROPERTIES TILESMITH_SET "${folder}/set")
endfunction()

cmake_policy(POP)

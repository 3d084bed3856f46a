# Builds a generated Tilesmith set, and writes nothing into its folder. Do not edit.
#
#   add_subdirectory(this/folder)
#   target_link_libraries(program PRIVATE tilesmith)    # NAME_tilesmith after --prefix NAME
#
# Set these before add_subdirectory, or with -D:
#   TILESMITH_TARGET           another name for the target
#   TILESMITH_HIP_COMPILER     compiles AMD's kernels; by default amdclang, hipcc or clang
#   ROCM_PATH                  where to look for ROCm's, in place of the environment's
#   TILESMITH_CUDA_COMPILER    compiles NVIDIA's; by default nvcc
#   TILESMITH_COMPILER_<arch>  compiles those of one architecture
#   TILESMITH_LAUNCHER         runs these compilers, such as ccache
cmake_minimum_required(VERSION 3.16...3.25)
project(tilesmith_set LANGUAGES C)

set(from "${CMAKE_CURRENT_SOURCE_DIR}")
set(to "${CMAKE_CURRENT_BINARY_DIR}")
if(from STREQUAL to)
  message(FATAL_ERROR "CMake would overwrite the set's own files; choose a build folder with -B")
endif()
if(EXISTS "${from}/.unfinished")
  message(FATAL_ERROR "${from} is half generated; generate it again")
endif()
include("${from}/contents.cmake")
if(NOT "${TILESMITH_TARGET}" STREQUAL "")
  set(library "${TILESMITH_TARGET}")
endif()
if(TARGET "${library}")
  message(FATAL_ERROR "There is a target named ${library} already. To link two sets into one "
    "program, generate them with --prefix. Otherwise set TILESMITH_TARGET to another name.")
endif()

# Writes obj/compile-ARCH.sh in the build folder.
function(tilesmith_find_compiler arch)
  string(TOUPPER "${${arch}_driver}" vendor)
  set(wanted "${TILESMITH_COMPILER_${arch}}")
  if(wanted STREQUAL "")
    set(wanted "${TILESMITH_${vendor}_COMPILER}")
  endif()
  set(environment "")
  if(ROCM_PATH)
    set(environment "ROCM_PATH=${ROCM_PATH}")
  endif()
  execute_process(
    COMMAND env ${environment} sh "${from}/find-compiler.sh" ${arch} ${${arch}_driver}
      "${wanted}" "${TILESMITH_LAUNCHER}"
    WORKING_DIRECTORY "${to}"
    RESULT_VARIABLE failed OUTPUT_VARIABLE chosen ERROR_VARIABLE cause
    OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(failed)
    message(FATAL_ERROR "${cause}Name a compiler with -DTILESMITH_COMPILER_${arch}=PROGRAM")
  endif()
  # An edited or upgraded compiler is then tried again, and rebuilds the kernels if it differs.
  file(STRINGS "${to}/obj/compile-${arch}.memo" watched REGEX "^watch ." ENCODING UTF-8)
  list(TRANSFORM watched REPLACE "^watch " "")
  foreach(path IN LISTS watched ITEMS "${from}/find-compiler.sh")
    get_filename_component(path "${path}" ABSOLUTE BASE_DIR "${to}")
    # Configuring changes the build's own folders, and would never end.
    string(FIND "${path}/" "${CMAKE_BINARY_DIR}/" place_in_build)
    if(NOT IS_DIRECTORY "${path}" OR NOT place_in_build EQUAL 0)
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
    endif()
  endforeach()
  list(LENGTH ${arch}_kernels count)
  message(STATUS "${library}: kernels for ${arch}: ${count}, with ${chosen}")
endfunction()

set(code_objects "")
foreach(arch IN LISTS archs)
  tilesmith_find_compiler(${arch})
  file(MAKE_DIRECTORY "${to}/${arch}")
  set(compile "${to}/obj/compile-${arch}.sh")
  foreach(kernel IN LISTS ${arch}_kernels)
    set(source "${from}/${arch}/${kernel}.hip")
    set(object "${to}/${arch}/${kernel}.${${arch}_ending}")
    list(TRANSFORM ${${arch}_${kernel}_includes} PREPEND "${from}/" OUTPUT_VARIABLE headers)
    add_custom_command(OUTPUT "${object}"
      COMMAND sh "${compile}" "${source}" -o "${object}"
      DEPENDS "${source}" "${compile}" ${headers}
      COMMENT "HIP ${arch}/${kernel}.hip" VERBATIM)
  endforeach()
  list(TRANSFORM ${arch}_kernels REPLACE ".+" "${arch}/\\0.${${arch}_ending}" OUTPUT_VARIABLE made)
  list(APPEND code_objects ${made})
endforeach()
list(TRANSFORM code_objects PREPEND "${to}/")

# Static, unless BUILD_SHARED_LIBS is on.
add_library(${library} registry.c ${runtime} ${code_objects})
# Link-time optimisation would part the registry from the assembly that embeds its code objects.
set_source_files_properties(registry.c PROPERTIES
  OBJECT_DEPENDS "${code_objects}" COMPILE_DEFINITIONS "TS_CODE_FOLDER=\"${to}/\""
  COMPILE_OPTIONS -fno-lto)
set_target_properties(${library} PROPERTIES
  C_STANDARD 11 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF C_VISIBILITY_PRESET hidden
  POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
# Quantising must see NaNs and round exactly, whatever flags the project gives its own code.
target_compile_options(${library} PRIVATE -fno-fast-math -ffp-contract=off)
# Selection runs at every launch, so a project without a build type gets it optimised too.
target_compile_options(${library} PRIVATE $<$<CONFIG:>:-O2>)
target_include_directories(${library} INTERFACE "$<BUILD_INTERFACE:${from}/runtime>")
target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS} pthread m)

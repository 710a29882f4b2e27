# The fuzzers, each from the few sources that it needs: the whole program would take minutes to build with sanitizers.
cmake_minimum_required(VERSION 3.25)
project(trireme_fuzzers LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
get_filename_component(root ../../.. ABSOLUTE)

find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(simdjson REQUIRED)
pkg_check_modules(libraries REQUIRED IMPORTED_TARGET libcrypto libpcre2-8 libutf8proc libxxhash libzstd zlib)
link_libraries(fmt::fmt simdjson::simdjson PkgConfig::libraries)
include_directories(${root}/src ${root}/tests)
add_compile_options(-O1 -gline-tables-only -fno-omit-frame-pointer)

# Not instrumented: it would be slow, and its own branches would count as coverage.
add_library(mutator OBJECT mutator.cpp ../input.cpp)

add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_compile_definitions(_GLIBCXX_ASSERTIONS TRIREME_FUZZING)
add_link_options(-fsanitize=fuzzer,address,undefined)

# sources(VARIABLE globs...) lists files under src/.
function(sources variable)
  list(TRANSFORM ARGN PREPEND ${root}/src/)
  list(TRANSFORM ARGN APPEND .cpp)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

sources(shared base/dtype base/error base/files base/hash base/json base/passwords base/strings base/wording
        text/utf8)
add_library(shared STATIC ${shared})
target_precompile_headers(shared PRIVATE <algorithm> <filesystem> <fmt/format.h> <functional> <map> <memory> <optional>
                          <span> <unordered_map> <vector>)

function(fuzzer name)
  add_executable(${name} main.cpp ../targets/${name}.cpp ${ARGN})
  set_source_files_properties(main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                                                  COMPILE_DEFINITIONS FUZZ_TARGET=$<TARGET_PROPERTY:NAME>)
  target_precompile_headers(${name} REUSE_FROM shared)
  target_link_libraries(${name} mutator shared)
endfunction()

sources(files store/safetensors)
fuzzer(safetensors ${files})

# Each of these fuzzers links what it needs of them.
function(library name)
  sources(files ${ARGN})
  add_library(${name} STATIC ${files})
  target_precompile_headers(${name} REUSE_FROM shared)
  target_link_libraries(${name} shared)
endfunction()
library(text text/* text/forms/* text/steps/* text/words/* text/jinja/*)
library(model model/families/* model/layers/* model/architecture model/config model/decoded_files model/quantization model/selection
        model/base_hasher model/rope model/wrapper store/safetensors store/weight_files store/weight_layout store/words)

fuzzer(tokenizer)
fuzzer(jinja)
sources(files data/rows/* data/chat/* data/files/text_input data/files/byte_stream)
fuzzer(samples ${files})
set_source_files_properties(../targets/samples.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                                                              COMPILE_DEFINITIONS GOLDEN_FOLDER="${root}/tests/golden")
foreach(name IN ITEMS tokenizer jinja samples)
  target_link_libraries(${name} text)
endforeach()

foreach(name IN ITEMS config quantized)
  fuzzer(${name})
  target_link_libraries(${name} model)
endforeach()
# A config needs the layers' specs. What their passes call would bring in the whole program, and never runs here.
target_link_options(config PRIVATE -no-pie -Wl,--unresolved-symbols=ignore-in-object-files)

sources(files data/files/byte_stream data/files/text_* data/files/csv_* data/files/json_* data/files/mds_*
        data/rows/column_names data/rows/json_numbers data/rows/row_template)
fuzzer(rows ${files})

sources(files train/checkpoint/manifest)
fuzzer(manifest ${files})
target_link_libraries(manifest model)

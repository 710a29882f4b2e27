# What scripts/setup installs on Debian, from conda-forge and without root:
#
#   conda env create -f environment.yml && conda activate trireme
name: trireme
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Tools
  - binutils
  - c-compiler
  - cxx-compiler
  - gxx =12  # the newest that every supported CUDA accepts: nvcc 12.2 refuses GCC 13
  - ccache
  - cmake >=3.25
  - ninja
  - pkg-config
  # Libraries
  - cli11
  - fmt
  - hdf5 >=1.10.7
  - libarrow
  - libcurl >=7.87
  - libhwloc >=2
  - libhwy >=1.0.3
  - libparquet
  - libutf8proc
  - libxml2-devel  # hwloc's pkg-config file asks for it
  - nlohmann_json
  - onednn =*=omp_*  # the build that shares OpenMP's threads with our kernels
  - openmpi
  - openssl >=3
  - pcre2
  - pugixml
  - simdjson
  - spdlog >=1.15  # older builds accept any fmt, and fail to compile with a recent one
  - xxhash >=0.8
  - yaml-cpp
  - zlib
  - zstd
  # Tests
  - benchmark
  - gmock
  - gtest
  - rapidcheck
  - seaweedfs =4.09  # later versions refuse writes for 15 s after each start

trireme_layer(cli USES base job import plan diagnose report generate embed train PRIVATE CLI11::CLI11 EXCEPT "^main")

add_executable(trireme main.cpp)
target_link_libraries(trireme PRIVATE trireme_cli)
if(TARGET trireme-mpi)
  add_dependencies(trireme trireme-mpi)
endif()

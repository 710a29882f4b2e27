trireme_layer(cli
  SOURCES arguments.cpp commands.cpp console.cpp data_view.cpp plan_command.cpp plan_json.cpp plan_view.cpp
  USES base job plan train
  PRIVATE CLI11::CLI11)

add_executable(trireme main.cpp)
target_link_libraries(trireme PRIVATE trireme_cli)
if(TARGET trireme-mpi)
  add_dependencies(trireme trireme-mpi)
endif()

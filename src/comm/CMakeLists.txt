trireme_layer(comm
  SOURCES
    launcher.cpp mesh.cpp message_collectives.cpp progress.cpp sum.cpp transfer_queue.cpp
    mpi/mpi_library.cpp
    trace/trace_collectives.cpp
  USES base
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# Its plain loops are the one place outside the device where vectorisation matters.
set_source_files_properties(sum.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

add_subdirectory(mpi)

trireme_layer(comm USES base device PRIVATE Threads::Threads ${CMAKE_DL_LIBS} EXCEPT "^(mpi|nccl)/module")

# Its plain loops are the one place outside the device where vectorisation matters.
set_source_files_properties(sum.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

add_subdirectory(mpi)

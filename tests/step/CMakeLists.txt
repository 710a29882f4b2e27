# Its models are so small that a second thread would only wait. The ops' and the program's tests have several.
trireme_test(step THREADS 1 LIBRARIES test_doubles trireme_plan TOGETHER Families/Oracle)
target_include_directories(step_test PRIVATE ${PROJECT_SOURCE_DIR}/bench)

add_executable(trireme-gpu-counts ${PROJECT_SOURCE_DIR}/bench/gpu/counts.cpp)
target_link_libraries(trireme-gpu-counts PRIVATE trireme_plan)
add_test(NAME GpuTraffic.TheBenchmarksCountsAreThoseOnRecord WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/bench/gpu
         COMMAND sh -c "\"$0\" $(tail -n +2 counts.tsv | cut -f 1 | uniq | sed 's/$/.yaml/') | diff counts.tsv -"
                 $<TARGET_FILE:trireme-gpu-counts>)

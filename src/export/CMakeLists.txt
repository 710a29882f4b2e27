trireme_layer(export USES base store text model job step supervise)

# The PyTorch module that goes into a life2vec export is a file of its own, and becomes a string literal here.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS modeling_life2vec.py)
file(READ modeling_life2vec.py text)
file(CONFIGURE OUTPUT embedded/modeling_life2vec.py.inc CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
target_include_directories(trireme_export PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)

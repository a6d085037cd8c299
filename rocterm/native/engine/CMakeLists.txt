file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(rocterm_engine SHARED ${sources})
target_compile_definitions(rocterm_engine PRIVATE ENGINE_SONAME="$<TARGET_SONAME_FILE_NAME:rocterm_engine>")
# Our own symbols must not resolve to another copy's.
target_link_options(rocterm_engine PRIVATE LINKER:-Bsymbolic)
target_link_libraries(rocterm_engine PRIVATE rocterm_ring_writer)
install(TARGETS rocterm_engine LIBRARY DESTINATION ${ROCTERM_LIB})

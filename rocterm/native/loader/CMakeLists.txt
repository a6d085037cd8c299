if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  return()
endif()
enable_language(ASM)

add_library(rocterm_borrow SHARED borrow.c)
target_link_libraries(rocterm_borrow PRIVATE pthread)

# The guest is bare machine code that runs at any address. With no libraries, a reference to anything
# outside it fails the link, whatever flags the compiler adds by default.
add_executable(rocterm_guest.bin guest_entry.S guest.c)
target_compile_options(rocterm_guest.bin PRIVATE
  -Os -fPIE -ffreestanding -fno-stack-protector -fno-asynchronous-unwind-tables -fcf-protection=none -fno-lto)
target_link_options(rocterm_guest.bin PRIVATE
  -nostdlib -static LINKER:--build-id=none LINKER:--oformat=binary "LINKER:-T,${CMAKE_CURRENT_SOURCE_DIR}/guest.ld")
set_target_properties(rocterm_guest.bin PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/guest.ld)

install(TARGETS rocterm_borrow rocterm_guest.bin DESTINATION ${ROCTERM_LIB})

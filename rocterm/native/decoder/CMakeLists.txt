add_library(rocterm-decoder MODULE addresses.c decoder.c listing.c placement.c tokens.c wave.c)
install(TARGETS rocterm-decoder LIBRARY DESTINATION ${ROCTERM_LIB})

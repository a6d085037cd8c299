ENTRY(guest_entry)
SECTIONS {
    .text : {
        *(.entry)
        *(.text .text.* .rodata .rodata.*)
        . = ALIGN(8);
    }
    .writable : { *(.data .data.* .bss .bss.* .got .tdata .tbss) }
    /DISCARD/ : { *(*) }
}
ASSERT(SIZEOF(.writable) == 0, "the guest lies in read-only memory, so it can have no variables")

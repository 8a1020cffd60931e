/* QEMU's mps2-an386 board. QEMU loads each segment in place, so nothing copies .data. */
MEMORY {
  CODE (rx) : ORIGIN = 0x00000000, LENGTH = 4M
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}
ENTRY(reset)
SECTIONS {
  .text : {
    LONG(ORIGIN(RAM) + LENGTH(RAM))
    KEEP(*(.vectors))
    *(.text .text.*)
  } > CODE
  .rodata : { *(.rodata .rodata.*) } > CODE
  .ARM.extab : { *(.ARM.extab*) } > CODE
  .ARM.exidx : { *(.ARM.exidx*) } > CODE
  .init_array : {
    __init_array_start = .;
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
    __init_array_end = .;
  } > RAM
  .data : { *(.data .data.*) } > RAM
  .bss : { *(.bss .bss.* COMMON) } > RAM
  end = ALIGN(8); /* The heap of newlib's sbrk starts here. */
}

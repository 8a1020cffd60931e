/* QEMU's mps2-an386, with its first memory standing in for flash. */
MEMORY {
  FLASH (rx) : ORIGIN = 0, LENGTH = 256K
  RAM (rwx) : ORIGIN = 0x20000000, LENGTH = 64K
}
ENTRY(reset)
SECTIONS {
  .text : { LONG(ORIGIN(RAM) + LENGTH(RAM)) KEEP(*(.vectors)) *(.text* .rodata*) } > FLASH
  .data : ALIGN(4) { ram_first = .; *(.ramfunc .data*) . = ALIGN(4); ram_last = .; } > RAM AT > FLASH
  ram_image = LOADADDR(.data);
  .bss : ALIGN(4) { *(.bss*) . = ALIGN(4); zeros_last = .; } > RAM
  /DISCARD/ : { *(.ARM.exidx*) }
}

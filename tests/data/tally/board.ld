ENTRY(on_reset)
INCLUDE memory.ld
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
  .data : { *(.data*) } > RAM AT > FLASH
  .bss : { *(.bss*) } > RAM
  /DISCARD/ : { *(.ARM.exidx*) }
}

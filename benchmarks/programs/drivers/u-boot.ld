/* U-Boot's own script puts sections of several types into one, which lld refuses. */
SECTIONS { /DISCARD/ : { *(.gnu.version* .gnu.hash) } }

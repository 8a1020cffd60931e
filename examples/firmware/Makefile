CC = clang
CPU = --target=thumbv7em-none-eabi -mcpu=cortex-m4 -mfloat-abi=soft
CFLAGS = $(CPU) -Oz -flto -ffreestanding -fno-unwind-tables -ffunction-sections $(POLICY_FLAGS)
LDFLAGS = $(CFLAGS) -fuse-ld=lld -nostdlib -Tboard.ld -Wl,--gc-sections

logger.elf: start.o logger.o board.ld
	$(CC) $(LDFLAGS) start.o logger.o -o $@

clean:
	rm -f *.o logger.elf

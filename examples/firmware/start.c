/* Sets up RAM, runs the self-test, and gives its result to QEMU. */
extern volatile unsigned ram_first[], ram_last[], zeros_last[], ram_image[];
int self_test(void);

void reset(void) {
  volatile unsigned *from = ram_image;
  for (volatile unsigned *to = ram_first; to < zeros_last; ++to)
    *to = to < ram_last ? *from++ : 0;
  unsigned outcome = self_test() ? 0x20026 : 0x20023;
  /* Semihosting's exit call. */
  __asm__ volatile("mov r1, %0; movs r0, #0x18; bkpt 0xab" ::"r"(outcome) : "r0", "r1");
}

__attribute__((used, section(".vectors"))) static void (*const vectors[])(void) = {reset};

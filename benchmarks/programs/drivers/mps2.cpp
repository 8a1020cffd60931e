// Starts a program on QEMU's mps2-an386 board, and ends it through semihosting.
#include <stdint.h>

using Handler = void (*)();

extern "C" {
extern Handler __init_array_start[], __init_array_end[];
void *__dso_handle;
// C++ may not call main by its name.
int programMain() asm("main");
}

static void semihost(uintptr_t Operation, uintptr_t Argument) {
  register uintptr_t R0 asm("r0") = Operation;
  register uintptr_t R1 asm("r1") = Argument;
  asm volatile("bkpt 0xab" : "+r"(R0) : "r"(R1) : "memory");
}

extern "C" int _write(int, const char *Text, int Length) {
  constexpr uintptr_t WriteCharacter = 0x03;
  for (int I = 0; I < Length; ++I)
    semihost(WriteCharacter, reinterpret_cast<uintptr_t>(Text + I));
  return Length;
}

extern "C" void _exit(int Status) {
  constexpr uintptr_t Exit = 0x18, Finished = 0x20026, Failed = 0x20023;
  for (;;)
    semihost(Exit, Status ? Failed : Finished);
}

extern "C" void _fini() {}

extern "C" void reset() {
  // CPACR: the floating-point unit is off after a reset.
  *reinterpret_cast<volatile uint32_t *>(0xE000ED88) |= 0xF << 20;
  asm volatile("dsb; isb" ::: "memory");
  for (Handler *Next = __init_array_start; Next != __init_array_end; ++Next)
    (*Next)();
  _exit(programMain());
}

static void fault() { _exit(1); }

// Reset, NMI and HardFault. The other faults are off, and become HardFaults.
[[gnu::used, gnu::section(".vectors")]] static const Handler Vectors[] = {
    reset, fault, fault};

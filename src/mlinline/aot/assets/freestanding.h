//===- freestanding.h - A C library just large enough for model_test ------===//
//
// With it the test builds for any platform, without that platform's SDK. On
// Linux it makes system calls, so the result runs under QEMU. Elsewhere it only
// has to link.
//
//===----------------------------------------------------------------------===//

#include <stddef.h>

enum class Call { Open, Read, Write, Exit };

static long systemCall(Call Which, long A, const void *B = nullptr,
                       long C = 0) {
#if defined(__linux__) && defined(__x86_64__)
  long Result = (const long[]){257, 0, 1, 60}[int(Which)];
  asm volatile("syscall"
               : "+a"(Result)
               : "D"(A), "S"(B), "d"(C)
               : "rcx", "r11", "memory");
  return Result;
#elif defined(__linux__)
  long Chosen = (const long[]){56, 63, 64, 93}[int(Which)];
  register long Number asm("x8") = Chosen, X0 asm("x0") = A, X2 asm("x2") = C;
  register const void *X1 asm("x1") = B;
  asm volatile("svc 0" : "+r"(X0) : "r"(Number), "r"(X1), "r"(X2) : "memory");
  return X0;
#else
  // Unknown to the optimiser, which must not find the model's call unreachable.
  static volatile long Unknown;
  return Unknown;
#endif
}

struct FILE {
  long Descriptor, Next, End;
  unsigned char Buffer[1 << 16];
};

static FILE *fopen(const char *Path, const char *) {
  constexpr long CurrentFolder = -100;
  static FILE Files[4];
  static size_t Used;
  FILE *File = &Files[Used++];
  File->Descriptor = systemCall(Call::Open, CurrentFolder, Path);
  return File->Descriptor < 0 ? nullptr : File;
}

static int getc(FILE *File) {
  if (File->Next >= File->End) {
    File->Next = 0;
    File->End = systemCall(Call::Read, File->Descriptor, File->Buffer,
                           sizeof(File->Buffer));
  }
  return File->Next < File->End ? File->Buffer[File->Next++] : -1;
}

static void putchar(char Character) {
  systemCall(Call::Write, 1, &Character, 1);
}

static void exit(int Code) { systemCall(Call::Exit, Code); }

extern "C" {

void *memset(void *To, int Value, size_t Size) {
  for (size_t I = 0; I < Size; ++I)
    static_cast<char *>(To)[I] = char(Value);
  return To;
}

void *memmove(void *To, const void *From, size_t Size) {
  for (size_t I = 0; I < Size; ++I) {
    size_t At = To < From ? I : Size - 1 - I;
    static_cast<char *>(To)[At] = static_cast<const char *>(From)[At];
  }
  return To;
}

void *memcpy(void *To, const void *From, size_t Size) {
  return memmove(To, From, Size);
}

// Without a C library, `main` is an ordinary C++ function, and gets mangled.
#define main testMain
int testMain(int, char **);

/// The kernel leaves the argument count on the stack, then the arguments.
void enter(long *Stack) {
  exit(testMain(int(*Stack), reinterpret_cast<char **>(Stack + 1)));
}
}

#if defined(__linux__) && defined(__x86_64__)
asm(".globl _start\n_start: mov %rsp, %rdi\ncall enter");
#elif defined(__linux__)
asm(".globl _start\n_start: mov x0, sp\nbl enter");
#endif

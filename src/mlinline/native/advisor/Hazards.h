//===- Hazards.h - Finds code that depends on inlining ----------*- C++ -*-===//

#ifndef MLINLINE_HAZARDS_H
#define MLINLINE_HAZARDS_H

#include <cstdint>
#include <vector>

namespace llvm {
class AllocaInst;
class Function;
class Instruction;
class Module;
class Value;
} // namespace llvm

namespace mlinline {

/// Null unless \p V is a direct call.
const llvm::Function *calleeOf(const llvm::Value &V);
bool holds(const llvm::Function &F, bool (*Hazard)(const llvm::Instruction &));
bool makesCode(const llvm::Instruction &I);
/// Whether it is still a call in the machine's code.
bool isRealCall(const llvm::Instruction &I);
/// The most values that are needed after a call, within the function's first
/// \p Limit instructions. Each takes a register that the function must save.
int64_t valuesAcrossCalls(const llvm::Function &F, int Limit);
/// Whether it is so small that it will probably be inlined in its turn.
bool isWrapper(const llvm::Function &F);
/// Whether constant arguments could make it cheap enough for the heuristic.
bool isSmall(const llvm::Function &F);

/// Whether the source says where its code must lie.
bool isPlaced(const llvm::Function &F);
/// Whether it is entered with registers that a call would not preserve.
bool isHandler(const llvm::Function &F);
/// Whether it is never emitted here, and may be defined nowhere else.
bool mayLackDefinition(const llvm::Function &F, bool AtLink);
/// Whether one is exempt from checks or counters that the other has.
bool differInInstrumentation(const llvm::Function &A, const llvm::Function &B);
uint64_t bytesOfLocal(const llvm::AllocaInst &Local);
/// The size of its local variables that live in memory.
uint64_t frameBytes(const llvm::Function &F);

bool isAssembly(const llvm::Instruction &I);
/// Assembly that defines a name, and so can exist only once.
bool definesName(const llvm::Instruction &I);
/// Assembly with an operand that must become a constant, and is none yet.
bool awaitsConstant(const llvm::Instruction &I);
/// Reads or changes the stack pointer, the frame or the return address.
bool usesFrame(const llvm::Instruction &I);

/// The functions with a call that fails the build unless it is optimised away.
std::vector<const llvm::Function *> withBuildChecks(const llvm::Module &M);

} // namespace mlinline

#endif

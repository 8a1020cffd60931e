//===- Thunks.cpp - Shortens the calls that pass an address ---------------===//
//
// Arm needs six or eight bytes of code for an address, and at most four for a
// number of 16 bits. So where many calls pass a string literal to one function,
// the literals go into one array, and a thunk adds its address:
//
//   puts("one");         puts.at(0);      puts.at(N) { return puts(Text + N); }
//   puts("two");   =>    puts.at(4);      Text = "one\0two\0"
//
// A thunk can also supply an address that is the same in many calls. AArch64's
// outliner does that by itself. Thumb's cannot, since each function loads its
// addresses from a table of its own.
//
// All arguments are in registers, so a thunk ends in a jump and has no frame.
//
//===----------------------------------------------------------------------===//

#include "advisor/Thunks.h"
#include "advisor/Harmless.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

#include <list>

using namespace llvm;
using namespace mlinline;

namespace {

constexpr uint64_t MaxTextBytes = 1 << 16;
constexpr int ThumbMoveBytes = 2;

/// In bytes, but for the first.
struct Prices {
  unsigned ArgumentRegisters;
  int SavedByOffset, SavedByNoAddress, Thunk, UnwindEntry;
};

std::optional<Prices> pricesIn(const Module &M) {
  const Triple Target(M.getTargetTriple());
  if (!Target.isOSBinFormatELF())
    return std::nullopt;
  if (Target.getArch() == Triple::aarch64)
    return Prices{8, 4, 0, 16, 28};
  // Thumb-1 has neither such numbers nor a jump that reaches far.
  if (!is_contained({Triple::ARMSubArch_v7, Triple::ARMSubArch_v7m,
                     Triple::ARMSubArch_v7em, Triple::ARMSubArch_v8,
                     Triple::ARMSubArch_v8m_mainline,
                     Triple::ARMSubArch_v8_1m_mainline},
                    Target.getSubArch()))
    return std::nullopt;
  return M.getPICLevel() == PICLevel::NotPIC ? Prices{4, 2, 5, 12, 8}
                                             : Prices{4, 4, 7, 16, 8};
}

/// Its text with the final zero, if it may be anywhere in read-only memory.
StringRef textOf(const Value *V) {
  const auto *G = dyn_cast<GlobalVariable>(V);
  if (!G || !G->hasPrivateLinkage() || !G->isConstant() ||
      !G->hasGlobalUnnamedAddr() || G->hasSection() || G->hasComdat() ||
      G->hasAttributes() || G->hasSanitizerMetadata() || G->getAddressSpace() ||
      G->getAlign().valueOrOne() > 1)
    return "";
  const auto *Text = dyn_cast<ConstantDataArray>(G->getInitializer());
  return Text && Text->isCString() ? Text->getAsString() : "";
}

/// The operands that give \p Given its value, if all of them are literals. The
/// optimiser joins calls that differ in nothing else.
bool findLiterals(Use &Given, SmallVectorImpl<Use *> &Found, int Depth = 3) {
  if (!textOf(Given).empty()) {
    Found.push_back(&Given);
    return true;
  }
  if (!Depth || !isa<PHINode, SelectInst>(Given) || !Given->hasOneUse())
    return false;
  return all_of(
      drop_begin(cast<Instruction>(Given)->operands(), isa<SelectInst>(Given)),
      [&](Use &Each) { return findLiterals(Each, Found, Depth - 1); });
}

/// Whether a function that has the same arguments can end in a jump for it.
bool canBeJump(const CallBase &Call, const Prices &Price) {
  const Function *Callee = Call.getCalledFunction();
  unsigned Bits = Call.getModule()->getDataLayout().getPointerSizeInBits();
  auto IsWord = [Bits](Type *T) {
    return T->isPointerTy() ||
           (T->isIntegerTy() && T->getIntegerBitWidth() <= Bits);
  };
  return Callee && !Callee->isIntrinsic() &&
         !Callee->hasExternalWeakLinkage() && !Call.hasOperandBundles() &&
         isKnownInstruction(Call) && !Call.hasStructRetAttr() &&
         Call.arg_size() <= Price.ArgumentRegisters &&
         (Call.getType()->isVoidTy() || IsWord(Call.getType())) &&
         all_of(Call.args(), [&](const Use &Given) {
           unsigned Number = Given.getOperandNo();
           return IsWord(Given->getType()) &&
                  !Call.isPassPointeeByValueArgument(Number) &&
                  !Call.paramHasAttr(Number, Attribute::StructRet) &&
                  !Call.paramHasAttr(Number, Attribute::Nest) &&
                  !Call.paramHasAttr(Number, Attribute::InReg);
         });
}

/// That of a function with just the call's arguments, and so never variadic.
FunctionType *exactTypeOf(const CallBase &Call) {
  SmallVector<Type *> Types;
  for (const Value *Given : Call.args())
    Types.push_back(Given->getType());
  return FunctionType::get(Call.getType(), Types, /*isVarArg=*/false);
}

/// Of a call's attributes, those that say how values are passed.
AttributeList passingOf(const CallBase &Call) {
  AttributeList Passing;
  LLVMContext &Ctx = Call.getContext();
  for (Attribute::AttrKind Each : {Attribute::ZExt, Attribute::SExt}) {
    if (Call.hasRetAttr(Each))
      Passing = Passing.addRetAttribute(Ctx, Each);
    for (unsigned Number = 0; Number < Call.arg_size(); ++Number)
      if (Call.paramHasAttr(Number, Each))
        Passing = Passing.addParamAttribute(Ctx, Number, Each);
  }
  return Passing;
}

/// Calls that one thunk can serve, and the argument that it is to supply.
struct Served {
  SmallVector<CallBase *> Calls;
  unsigned Position;

  int thunkBytes(const Prices &Price) const {
    bool Unwinds = Calls.front()->getFunction()->needsUnwindTableEntry();
    return Price.Thunk + Unwinds * Price.UnwindEntry;
  }

  /// \p Supply makes the callee's argument from the thunk's.
  void redirect(function_ref<Value *(IRBuilder<> &, Value *)> Supply) const {
    CallBase &First = *Calls.front();
    Function &Caller = *First.getFunction(),
             &Callee = *First.getCalledFunction();
    const AttributeList Passing = passingOf(First);
    Function *Thunk =
        Function::Create(exactTypeOf(First), GlobalValue::InternalLinkage,
                         Callee.getName() + ".at", Caller.getParent());
    Thunk->setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
    Thunk->setCallingConv(First.getCallingConv());
    Thunk->setAttributes(Passing);
    Thunk->addFnAttr(Attribute::MinSize);
    Thunk->addFnAttr(Attribute::OptimizeForSize);
    for (StringRef Name : {"target-cpu", "target-features", "use-soft-float",
                           "branch-target-enforcement"})
      if (Caller.hasFnAttribute(Name))
        Thunk->addFnAttr(Caller.getFnAttribute(Name));
    Thunk->setUWTableKind(Caller.getUWTableKind());
    if (all_of(Calls, std::mem_fn(&CallBase::doesNotThrow)))
      Thunk->setDoesNotThrow();

    IRBuilder<> B(BasicBlock::Create(Thunk->getContext(), "", Thunk));
    SmallVector<Value *> Arguments(make_pointer_range(Thunk->args()));
    Arguments[Position] = Supply(B, Arguments[Position]);
    CallInst *Jump = B.CreateCall(&Callee, Arguments);
    Jump->setCallingConv(First.getCallingConv());
    Jump->setAttributes(Passing);
    Jump->setTailCall();
    Jump->getType()->isVoidTy() ? B.CreateRetVoid() : B.CreateRet(Jump);
    for (CallBase *Call : Calls) {
      bool Throws = !Call->doesNotThrow();
      Call->setAttributes(Passing);
      Call->setCalledFunction(Thunk);
      if (!Throws)
        Call->setDoesNotThrow();
    }
  }
};

/// Sorts the calls into those that agree in all that a thunk fixes. \p KeyOf is
/// null for an argument that no thunk is to supply. The largest sets are first.
std::list<Served> servable(Module &M, const Prices &Price,
                           function_ref<bool(const Function &)> MayChange,
                           function_ref<Value *(Use &)> KeyOf) {
  using Kind = std::tuple<Function *, FunctionType *, AttributeList, StringRef,
                          unsigned, Value *>;
  MapVector<Kind, Served> Sets;
  for (Function &F : M) {
    if (F.isDeclaration() || !MayChange(F))
      continue;
    StringRef Machine = F.getFnAttribute("target-features").getValueAsString();
    for (Instruction &I : instructions(F)) {
      auto *Call = dyn_cast<CallBase>(&I);
      if (!Call || !canBeJump(*Call, Price))
        continue;
      Function *Callee = Call->getCalledFunction();
      for (Use &Given : Call->args())
        if (Value *Key = KeyOf(Given);
            Key && (Callee->isDeclaration() || MayChange(*Callee))) {
          Served &Set = Sets[{Callee, exactTypeOf(*Call), passingOf(*Call),
                              Machine, Given.getOperandNo(), Key}];
          Set.Calls.push_back(Call);
          Set.Position = Given.getOperandNo();
        }
    }
  }
  std::list<Served> Found;
  for (auto &Row : Sets)
    Found.push_back(std::move(Row.second));
  Found.sort([](const Served &A, const Served &B) {
    return A.Calls.size() > B.Calls.size();
  });
  return Found;
}

Value *fixedAddress(Use &Given) {
  auto *G = dyn_cast<GlobalValue>(Given->stripInBoundsConstantOffsets());
  return G && isa<Constant>(Given) && !G->isThreadLocal() ? Given.get()
                                                          : nullptr;
}

/// The same value for all of them.
Value *anyLiteral(Use &Given) {
  SmallVector<Use *> Found;
  return findLiterals(Given, Found) ? PoisonValue::get(Given->getType())
                                    : nullptr;
}

void supplyAddress(const Served &Set, const Prices &Price) {
  // A function loads an address once, however many of its calls pass it.
  SmallPtrSet<Function *, 16> Callers;
  for (CallBase *Call : Set.Calls)
    Callers.insert(Call->getFunction());
  int Saved = Callers.size() * Price.SavedByNoAddress +
              (Set.Calls.size() - Callers.size()) * ThumbMoveBytes;
  if (Saved <= Set.thunkBytes(Price))
    return;
  Value *Address = Set.Calls.front()->getArgOperand(Set.Position);
  Set.redirect([&](IRBuilder<> &, Value *) { return Address; });
  for (CallBase *Call : Set.Calls)
    Call->setArgOperand(Set.Position, PoisonValue::get(Address->getType()));
}

void supplyText(Served Set, const Prices &Price) {
  SmallVector<Use *> Uses;
  SetVector<GlobalVariable *> Found;
  uint64_t Bytes = 0;
  // An earlier thunk may have taken a literal.
  erase_if(Set.Calls, [&](CallBase *Call) {
    SmallVector<Use *> Own;
    if (Bytes >= MaxTextBytes ||
        !findLiterals(Call->getArgOperandUse(Set.Position), Own))
      return true;
    for (Use *Each : Own)
      if (Found.insert(cast<GlobalVariable>(*Each)))
        Bytes += textOf(*Each).size();
    append_range(Uses, Own);
    return false;
  });
  if (Set.Calls.empty() ||
      int(Found.size()) * Price.SavedByOffset <= Set.thunkBytes(Price))
    return;

  // Thumb has a shorter instruction for the smallest offsets.
  std::list<GlobalVariable *> Literals(Found.begin(), Found.end());
  Literals.sort([](GlobalVariable *A, GlobalVariable *B) {
    return textOf(A).size() < textOf(B).size();
  });
  Module &M = *Literals.front()->getParent();
  IRBuilder<> Folder(M.getContext());
  std::string Joined;
  DenseMap<Value *, Constant *> Offsets;
  for (GlobalVariable *Each : Literals) {
    Offsets[Each] = Folder.getInt64(Joined.size());
    Joined += textOf(Each);
  }
  Constant *Contents =
      ConstantDataArray::getString(M.getContext(), Joined, /*AddNull=*/false);
  auto *Text =
      new GlobalVariable(M, Contents->getType(), /*isConstant=*/true,
                         GlobalValue::PrivateLinkage, Contents, ".strings");
  Text->setAlignment(Align(1));
  Set.redirect([&](IRBuilder<> &B, Value *Offset) {
    return B.CreatePtrAdd(Text, B.CreatePtrToInt(Offset, B.getInt64Ty()));
  });
  for (Use *Each : Uses)
    Each->set(Folder.CreateIntToPtr(Offsets[*Each], Text->getType()));
  for (GlobalVariable *Each : Literals) {
    Each->replaceAllUsesWith(Folder.CreateInBoundsPtrAdd(Text, Offsets[Each]));
    Each->eraseFromParent();
  }
}

} // namespace

void mlinline::addThunks(Module &M,
                         function_ref<bool(const Function &)> MayChange) {
  std::optional<Prices> Price = pricesIn(M);
  if (!Price)
    return;
  // A call may be in several sets. Only the first of them changes it.
  auto ForEach = [&](auto KeyOf, auto Supply) {
    std::list<Served> Sets = servable(M, *Price, MayChange, KeyOf);
    DenseMap<CallBase *, Function *> Callees;
    for (Served &Set : Sets)
      for (CallBase *Call : Set.Calls)
        Callees[Call] = Call->getCalledFunction();
    for (Served &Set : Sets) {
      erase_if(Set.Calls, [&](CallBase *Call) {
        return Callees[Call] != Call->getCalledFunction();
      });
      if (!Set.Calls.empty())
        Supply(Set, *Price);
    }
  };
  // The second time is for a call's second address.
  for (int Times = 0; Price->SavedByNoAddress && Times < 2; ++Times)
    ForEach(fixedAddress, supplyAddress);
  ForEach(anyLiteral, supplyText);
}

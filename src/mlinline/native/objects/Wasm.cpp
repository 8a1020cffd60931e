//===- Wasm.cpp - Splits a WebAssembly object into atoms ------------------===//
//
// Only code counts toward the size. Data segments are atoms all the same, since
// a table of pointers keeps functions alive.
//
//===----------------------------------------------------------------------===//

#include "objects/Atoms.h"

#include "llvm/Object/Wasm.h"

using namespace llvm;
using namespace llvm::object;
using namespace mlinline;

namespace {

class WasmSplitter : AtomTable {
public:
  explicit WasmSplitter(const WasmObjectFile &Obj) : Obj(Obj) {}

  json::Value run() {
    for (const wasm::WasmFunction &F : Obj.functions()) {
      TextBytes += F.Size;
      addPiece(wasm::WASM_SEC_CODE, F.CodeSectionOffset, F.Size, IsFunction);
    }
    for (const WasmSegment &Segment : Obj.dataSegments())
      addPiece(wasm::WASM_SEC_DATA, Segment.SectionOffset, 0, 0);
    for (SymbolRef Symbol : Obj.symbols())
      addSymbol(Obj.getWasmSymbol(Symbol));
    for (const wasm::WasmInitFunc &Init : Obj.linkingData().InitFunctions)
      Atoms[*OfSymbol[Init.Symbol]].Flags |= IsRoot;
    for (SectionRef Section : Obj.sections())
      addUses(Obj.getWasmSection(Section));
    return describe();
  }

private:
  void addPiece(unsigned Section, uint64_t Offset, int64_t Bytes,
                unsigned Flags) {
    Atom &A = Atoms[Pieces[{Section, Offset}] = newAtom()];
    A.Bytes = Bytes;
    A.Flags = Flags;
  }

  Place placeOf(const WasmSymbol &Symbol) const {
    if (Symbol.isTypeData())
      return {wasm::WASM_SEC_DATA,
              Obj.dataSegments()[Symbol.Info.DataRef.Segment].SectionOffset};
    unsigned Number = Symbol.Info.ElementIndex - Obj.getNumImportedFunctions();
    return {wasm::WASM_SEC_CODE, Obj.functions()[Number].CodeSectionOffset};
  }

  void addSymbol(const WasmSymbol &Symbol) {
    if (!Symbol.isTypeFunction() && !Symbol.isTypeData()) {
      OfSymbol.emplace_back();
      return;
    }
    unsigned Index = Symbol.isDefined() ? Pieces[placeOf(Symbol)] : newAtom();
    OfSymbol.push_back(Index);
    Atom &A = Atoms[Index];
    if (Symbol.isUndefined())
      A.Flags |= IsImport;
    if (Symbol.isTypeFunction() || !Symbol.isBindingLocal())
      A.Names.push_back(Symbol.Info.Name);
    if (!Symbol.isBindingLocal())
      A.Flags |= Symbol.isBindingWeak() ? IsWeak : IsGlobal;
    if (Symbol.Info.Flags &
        (wasm::WASM_SYMBOL_EXPORTED | wasm::WASM_SYMBOL_NO_STRIP))
      A.Flags |= IsRoot;
  }

  void addUses(const WasmSection &Section) {
    if (Section.Type != wasm::WASM_SEC_CODE &&
        Section.Type != wasm::WASM_SEC_DATA)
      return;
    for (const wasm::WasmRelocation &Relocation : Section.Relocations) {
      // The index of this kind is a signature's, and not a symbol's.
      if (Relocation.Type == wasm::R_WASM_TYPE_INDEX_LEB)
        continue;
      auto After = Pieces.upper_bound({Section.Type, Relocation.Offset});
      if (std::optional<unsigned> Used = OfSymbol[Relocation.Index])
        Atoms[std::prev(After)->second].Uses.insert(*Used);
    }
  }

  const WasmObjectFile &Obj;
  /// The function or segment that starts at each offset in a kind of section.
  std::map<Place, unsigned> Pieces;
  std::vector<std::optional<unsigned>> OfSymbol;
};

} // namespace

json::Value mlinline::splitWasm(const WasmObjectFile &Obj) {
  return WasmSplitter(Obj).run();
}

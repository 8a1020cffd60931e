//===- Pipeline.h - Carries out a plan in a tool's pipeline -----*- C++ -*-===//

#ifndef MLINLINE_PIPELINE_H
#define MLINLINE_PIPELINE_H

#include "advisor/Advisor.h"

#include <functional>

namespace llvm {
class PassBuilder;
} // namespace llvm

namespace mlinline {

using AdvisorFactory = std::function<AdvisorPtr(const Start &)>;

/// Where a policy is asked for.
enum class Asking {
  Always,   // The tool was told to load it.
  BySwitch, // It is a part of the tool, and this command has the switch.
  ByMarks   // The command has not. A link then goes by what its compiles had.
};

/// Adds the plan's passes and options to the pipeline that \p PB is about to
/// build. \p Factory gives the advisor for the inliner in which a policy may
/// decide. \p Steps must outlive the pipeline.
void registerPlan(llvm::PassBuilder &PB, const Plan &Steps,
                  AdvisorFactory Factory, Asking Asked = Asking::Always);

} // namespace mlinline

#endif

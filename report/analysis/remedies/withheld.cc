#include "report/analysis/remedies/withheld.h"

#include <algorithm>

#include "report/analysis/remedies/proposals.h"

namespace tfmon::report {
namespace {

bool HasFramework(const Report& report) {
  const advice::RunUsage run(report, *report.breakdown);
  return std::ranges::any_of(
      run.usages, [](const advice::ModelUsage& model) { return model.api == Api::kFramework; });
}

std::string_view WhyNotBacked(const Report& report) {
  if (!advice::CanApplyRemedies(report))
    return "tfmon applies it only on glibc's own allocator, and without control-flow integrity";
  return (report.applied.keys & kFileBackedWeights) != 0
             ? "it was asked for, but these blocks are too small for a file, or a note says why"
             : "these blocks are too small for a file, or their layers are unknown";
}

std::string_view WhyNoXnnpackOptions(const Report& report) {
  if (HasFramework(report))
    return "a framework such as MediaPipe builds the interpreter, and hides XNNPACK's options";
  const bool is_python_interpreter = std::ranges::any_of(report.models, [](const ModelInfo& model) {
    return advice::IsPythonPackage(model.setup.api) && model.setup.api != Api::kCompiledModelPython;
  });
  return is_python_interpreter
             ? "Python's Interpreter has no XNNPACK options, and a move to CompiledModel would "
               "take back the saving or is not open to this program"
             : "this runtime lacks the option, or the workspace would grow by as much";
}

}  // namespace

std::vector<WithheldRemedy> WithheldRemediesOf(const Report& report) {
  if (!report.breakdown) return {};
  const auto is_offered = [&](std::string_view key) {
    return std::ranges::count(report.remedies, key, &Remedy::key) != 0;
  };
  const int64_t least = std::max(advice::kLeastSavedBytes, report.breakdown->rss_bytes / 50);
  std::vector<WithheldRemedy> withheld;
  const auto consider = [&](std::string_view key, Detail detail, std::string_view reason) {
    const int64_t bytes = report.breakdown->ResidentIn(detail);
    if (bytes >= least && !is_offered(key)) withheld.push_back({key, detail, bytes, reason});
  };
  const bool has_framework = HasFramework(report);
  // An estimated breakdown cannot tell the blocks that files back from the others.
  if (!report.applied.AreWeightsBacked())
    consider("file_backed_weights", Detail::kPackedWeights, WhyNotBacked(report));
  consider("transient_indirection", Detail::kIndirection, WhyNoXnnpackOptions(report));
  consider("avoid_weight_copies", Detail::kWeightCopies,
           has_framework ? "a framework such as MediaPipe loads models of its own"
                         : "it saves only where the model is mapped from a file on a disk");
  consider("model_path", Detail::kModelBuffer,
           has_framework ? "a framework such as MediaPipe reads the models into memory itself"
                         : "the run does not show how the model was loaded");
  std::ranges::stable_sort(withheld, std::greater(), &WithheldRemedy::bytes);
  return withheld;
}

}  // namespace tfmon::report

#include "report/analysis/leaks/wording.h"

#include "report/strings/units.h"

namespace tfmon::report::leaks {

std::string SpanText(AxisKind axis, double span) {
  if (axis == AxisKind::kIdleTime) return FormatSeconds(span);
  return FormatCountOf(Rounded(span), axis == AxisKind::kInvokes ? "invoke" : "load");
}

int64_t ThreadsOf(const Growth& growth) {
  return growth.account->kind == AccountKind::kThreadStacks ? Rounded(growth.judgement.blocks) : 0;
}

std::string RiseText(const Growth& growth) {
  const Judgement& judgement = growth.judgement;
  const AxisKind axis = growth.axis->kind;
  const std::string bytes = FormatBytes(Rounded(judgement.bytes));
  std::string span = " over " + SpanText(axis, judgement.to - judgement.from);
  if (axis == AxisKind::kIdleTime) span += " with no invokes to account for it";
  if (ThreadsOf(growth) != 0) {
    return "The stacks of " + FormatCountOf(ThreadsOf(growth), "more thread") + " stayed mapped" +
           span + ": " + bytes + " of address space, of which only the used pages are resident.";
  }
  const bool is_heap = growth.account->kind == AccountKind::kHeap;
  const int64_t blocks = Rounded(judgement.blocks);
  const bool is_in_new_blocks = blocks > 0 && judgement.shape != Shape::kDoubling;
  return (is_heap ? "Live bytes rose by " : "Mapped bytes rose by ") + bytes +
         (is_in_new_blocks ? " in " + FormatCountOf(blocks, is_heap ? "block" : "mapping")
                           : " in blocks that keep growing") +
         span + '.';
}

}  // namespace tfmon::report::leaks

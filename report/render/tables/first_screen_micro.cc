// The answer that comes first on TFLite Micro: the smallest arena, and what it holds.
#include "report/render/tables/first_screen.h"
#include "report/strings/units.h"

namespace tfmon::report::first_screen {
namespace {

std::string EveryDigitOf(int64_t bytes) { return FormatCount(bytes) + " B"; }

void SayArena(const MicroArenaInfo& arena, bool is_one_of_several, Answer& answer) {
  const MicroArena& stored = arena.stored;
  const std::optional<int64_t> smallest = arena.SmallestBytes();
  const std::string model = arena.model_name.empty() ? "an unnamed model" : arena.model_name;
  const char* how = stored.stage == MicroStage::kPreparing ? "about " : "";
  answer.Say("The smallest arena" + (is_one_of_several ? " for " + model : "") + " is " +
                 (smallest ? how + EveryDigitOf(*smallest) + ", aligned to 16 bytes"
                           : "unknown, as a note explains") +
                 ". This one has " + EveryDigitOf(stored.given_bytes) + '.',
             Tone::kStrong);
  const std::optional<int64_t> used = arena.UsedBytes();
  if (!used) return;
  std::string text = "Micro's own total is " + EveryDigitOf(*used) + ": a head of " +
                     EveryDigitOf(stored.head_bytes) + " that the tensors share, and a tail of " +
                     EveryDigitOf(stored.tail_bytes) + " that persists.";
  if (smallest && stored.stage != MicroStage::kInvoking) {
    const int op = stored.prepared_op;
    text += " That total is too small, because Micro needs more room while it " +
            (op >= 0 ? "prepares " + arena.ops[op].Label() : "plans the head") + '.';
  }
  answer.Say(std::move(text));
}

}  // namespace

Answer HowLargeMicrosArenaMustBe(const View& view, size_t most_items) {
  const std::vector<MicroArenaInfo>& arenas = view.report.micro.arenas;
  Answer answer{"How large must TFLite Micro's arena be?"};
  const size_t shown = std::min(arenas.size(), most_items);
  for (size_t place = 0; place < shown; ++place) SayArena(arenas[place], arenas.size() > 1, answer);
  if (shown < arenas.size()) answer.Say(AndMore(arenas.size() - shown, "arena"), Tone::kFaint);
  if (view.report.Has(Limitation::kFromDump)) {
    answer.Say(
        "These sizes hold for this build. Other kernels or another release of Micro change them.");
    return answer;
  }
  answer.Say(
      "These sizes are this host's, and no bound for a board: other kernels, such as CMSIS-NN's, "
      "can "
      "need much more. For the board's own sizes, dump its RAM and run:");
  answer.Quote("tfmon inspect DUMP --model FILE --address ADDRESS", Statement::Kind::kCommand);
  return answer;
}

}  // namespace tfmon::report::first_screen

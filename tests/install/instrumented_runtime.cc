// A statically linked runtime in miniature: it calls hooks of which it has weak, empty definitions.
#include <cstdlib>

namespace tsl::profiler {
class TraceMe;
}

namespace tflite {

[[gnu::weak]] tsl::profiler::TraceMe* OnTfLiteOpInvoke(const char*, int, int) { return nullptr; }
[[gnu::weak]] void OnTfLiteOpInvokeEnd(tsl::profiler::TraceMe*) {}

}  // namespace tflite

void* volatile kept;

int main() {
  auto* trace = tflite::OnTfLiteOpInvoke("CONV_2D", 0, 3);
  kept = std::malloc(4321);
  tflite::OnTfLiteOpInvokeEnd(trace);
}

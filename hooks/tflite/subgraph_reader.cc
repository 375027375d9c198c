#include "hooks/tflite/subgraph_reader.h"

#include <algorithm>
#include <cstring>

namespace tfmon {

abi::Registration SubgraphReader::CopyOfRegistration(size_t index) const {
  abi::Registration copy{};
  std::memcpy(&copy, RegistrationAt(index),
              std::min(sizeof copy, layout_->node_bytes - layout_->RegistrationOffset()));
  return copy;
}

int SubgraphReader::Index() const {
  const auto listed = Vector<const uintptr_t*>(InterpreterKey());
  const auto found = std::find(listed.begin(), listed.end(), words_);
  return found != listed.end() ? static_cast<int>(found - listed.begin()) : -1;
}

std::string_view SubgraphReader::Name() const {
  if (layout_->name == 0) return {};
  return {reinterpret_cast<const char*>(words_[layout_->name]), words_[layout_->name + 1]};
}

}  // namespace tfmon

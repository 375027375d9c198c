// What the writers of the page's data share.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

namespace tfmon::report {

using Json = nlohmann::json;

// In characters, for a sentence that may hold the program's names.
inline constexpr size_t kLongestText = 2000;

template <class Value>
Json OrNull(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

template <class Items, class Convert>
Json ListOf(const Items& items, Convert convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

}  // namespace tfmon::report

// Spells the labels of owners and models for other tools.
#include "report/export/labels.h"

#include <fmt/format.h>

#include "report/model/names.h"
#include "report/strings/escape.h"
#include "report/strings/units.h"

namespace tfmon::report {

std::string DistinctLabel(const Report& report, const Owner& owner) {
  const std::vector<std::string> qualifiers = QualifiersOf(report, owner);
  const std::string place = Join({qualifiers.rbegin(), qualifiers.rend()}, ", ");
  return ForTerminal(LabelOf(owner)) + (place.empty() ? "" : " (" + place + ")");
}

std::vector<std::string> DistinctLabels(const Report& report) {
  std::vector<std::string> labels;
  labels.reserve(report.owners.size());
  for (const Owner& owner : report.owners) labels.push_back(DistinctLabel(report, owner));
  return labels;
}

std::string ModelLabel(const Report& report, int model) {
  const auto index = static_cast<size_t>(model);
  if (index >= report.models.size() || report.models[index].name.empty()) {
    return fmt::format("model {}", model);
  }
  return fmt::format("model {} ({})", model, ForTerminal(report.models[index].name));
}

std::string ProcessLabel(const Report& report) {
  return ForTerminal(report.label.empty() ? report.program
                                          : report.program + " (" + report.label + ")");
}

}  // namespace tfmon::report

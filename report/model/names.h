// The fixed words for a report's enumerations, and the names of its owners, shapes and files.
// Nothing here is escaped.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

std::string_view NameOf(Phase phase);
std::string_view NameOf(Allocator allocator);
std::string_view NameOf(Ending ending);
std::string_view NameOf(Route route);
std::string_view NameOf(OwnerKind kind);
std::string_view NameOf(Cycle cycle);
std::string_view NameOf(Leaks answer);
std::string_view NameOf(AxisKind axis);  // Its unit: "invoke", "load" or "second".
std::string_view NameOf(WhenFull policy);
std::string_view NameOf(ListingKind kind);
std::string_view NameOf(Detail detail);
std::string_view NameOf(Exit exit);
// For people: "persistent arena", "packed weights".
std::string_view TitleOf(ListingKind kind);
std::string_view TitleOf(Detail detail);

// "exited with 3", "was killed by SIGSEGV".
std::string EndingOf(const Report& report);

// TFLite's profiler label: CONV_2D_3, CONV_2DPrepare_3, Subgraph0. A group's is what its ops share.
std::string LabelOf(const Owner& owner);
// What tells it from others of that label, innermost first: {"subgraph 2", "model 1"}.
std::vector<std::string> QualifiersOf(const Report& report, const Owner& owner);
// "CONV_2D_3 of subgraph 2 of model 1".
std::string PlaceOf(const Report& report, const Owner& owner);
std::string PlaceOf(const Report& report, const LayerInfo& layer);
// The place of its owner, or "the allocator".
std::string PlaceOf(const Report& report, const Finding& finding);
// "leak_per_invoke: 263 kB per invoke in CONV_2D_3".
std::string HeadlineOf(const Report& report, const Finding& finding);
// For a tensor, which may have no name.
std::string NameOrPlaceholder(const std::string& name);
std::string NameOrPlaceholder(const PlanTensor& tensor);
// "[1,32]", "[]" for a scalar, and "?" when unknown.
std::string TextOf(const Shape& shape);
// What follows the last slash.
std::string BaseName(const std::string& path);

}  // namespace tfmon::report

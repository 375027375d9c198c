// Each model's name, size, interpreters and invokes.
#include "report/render/rows/owner_columns.h"
#include "report/render/rows/table.h"
#include "report/strings/units.h"

namespace tfmon::report::tables::models {
namespace {

DataTable Make(const View& view) {
  const Report& report = view.report;
  std::vector<std::pair<int, ModelInfo>> numbered;
  numbered.reserve(report.models.size());
  for (const ModelInfo& model : report.models) numbered.emplace_back(numbered.size(), model);
  DataTable table = TableOf(std::move(numbered), [&report](const auto& item, Row& row) {
    const auto& [number, model] = item;
    row.Index("model", number).Show("Model");
    row.Text("path", model.path);
    const std::string& name = model.path.empty() ? model.name : model.path;
    row.Text("", model.versions > 1 ? FormatCountOf(model.versions, "model") + " in turn" +
                                          (name.empty() ? "" : ": " + name)
                                    : name)
        .Show("File or name")
        .Position(3)
        .Alias("name");
    row.Text("fingerprint", model.fingerprint == 0 ? "" : FormatHex(model.fingerprint));
    AddCycles(row, model.cycles);
    row.Text("name", model.name);
    row.Bytes("file_bytes", model.file_bytes).Show("Size", 2).Position(2).Alias("peak");
    row.Count("versions", model.versions);
    row["invokes"].Show("Invokes").Position(1);
    Cell& interpreters = row["interpreters_created"].Show("Interpreters", 1);
    // The hooks count an interpreter only when it ends.
    if (!report.KnowsInterpreters()) interpreters.ShownAs("unknown");
  });
  table.title = "Models";
  table.noun = "model";
  return table;
}

}  // namespace

extern const TableDefinition kTable{.name = "models", .make = Make, .queried = Queried::kWhenNamed};

}  // namespace tfmon::report::tables::models

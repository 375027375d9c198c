// The list of all tables.
#include "report/render/tables/catalog.h"

namespace tfmon::report {

// In the log's order. Each name is a namespace that defines a kTable, in a file of this folder.
// clang-format off
#define TFMON_REPORT_TABLES(X)                                                                  \
  X(summary) X(workers) X(findings) X(remedies) X(layers) X(breakdown) X(details) X(blocks)     \
  X(ops)                                                                                        \
  X(owners) X(allocators) X(peak) X(sites) X(tensors) X(subgraphs) X(plans) X(arena_tensors)    \
  X(holdings) X(delegates) X(micro_arenas) X(micro_tensors) X(micro_ops) X(arena)               \
  X(allocations) X(call_sites) X(models) X(latest_breakdown) X(process)
// clang-format on

#define TFMON_DECLARE_TABLE(name)      \
  namespace tables::name {             \
  extern const TableDefinition kTable; \
  }
TFMON_REPORT_TABLES(TFMON_DECLARE_TABLE)

#define TFMON_TABLE_ADDRESS(name) &tables::name::kTable,
TableList AllTables() { return {TFMON_REPORT_TABLES(TFMON_TABLE_ADDRESS)}; }

Row ColumnsOf(const std::vector<std::string>& names, Grouping grouping) {
  const Report empty{{.owners = {{}, {}}}};
  const ViewOptions options{.query = {.grouping = grouping}};
  Row all;
  for (const TableDefinition* definition : Pick(AllTables(), names)) {
    for (Cell& column : definition->make({empty, options}).columns.cells)
      all.cells.push_back(std::move(column));
  }
  return all;
}

}  // namespace tfmon::report

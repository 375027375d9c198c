// Collects the tables that meson.build lists.
#include "report/render/tables/catalog.h"

#include "report/render/tables/list.h"

namespace tfmon::report {

#define TFMON_DECLARE_TABLE(name)      \
  namespace tables::name {             \
  extern const TableDefinition kTable; \
  }
TFMON_REPORT_TABLES(TFMON_DECLARE_TABLE)

#define TFMON_TABLE_ADDRESS(name) &tables::name::kTable,
TableList AllTables() { return {TFMON_REPORT_TABLES(TFMON_TABLE_ADDRESS)}; }

Row ColumnsOf(const std::vector<std::string>& names) {
  const Report empty{.owners = {{}, {}}};
  const ViewOptions options;
  Row all;
  for (const TableDefinition* definition : Pick(AllTables(), names)) {
    for (Cell& column : definition->make({empty, options}).columns.cells)
      all.cells.push_back(std::move(column));
  }
  return all;
}

}  // namespace tfmon::report

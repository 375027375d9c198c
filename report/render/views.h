// A report as text. The library's files and `tfmon report` both come from here.
#pragma once

#include <string>

#include "buffer/record/measures.h"
#include "report/model/report.h"
#include "report/render/tables/catalog.h"

namespace tfmon::report {

std::string RenderLog(const Report& report, const ViewOptions& options = {},
                      const TableList& catalog = AllTables());
// One rectangular table: by default the ops, then the rows of TFLite Micro's two tables.
std::string RenderCsv(const Report& report, const ViewOptions& options = {},
                      const TableList& catalog = AllTables());
std::string RenderJson(const Report& report, const ViewOptions& options = {},
                       const TableList& catalog = AllTables());
// "needs 22.1 MB; leaks: none", or with the largest leak's headline. Escaped, and with no newline.
std::string RenderOneLine(const Report& report);

// An object with a line for each member and for each row, which grep and diff can work with.
class JsonDocument {
 public:
  void AddMembers(const Row& members);
  void AddTable(std::string_view key, const DataTable& table);
  std::string Finish();

 private:
  void AddKey(std::string_view key);
  void AddLines(size_t count, const std::function<void(size_t)>& append);

  std::string text_;
};

// One line of CSV, with its newline.
std::string CsvHeaderOf(const Row& row);
std::string CsvOf(const Row& row);

// One measure as text. `names` has the owners and the Python lines of its process.
std::string RenderMeasure(const Facts& names, const Measure& measure);
std::string RenderMeasureAsJson(const Facts& names, const Measure& measure);

}  // namespace tfmon::report

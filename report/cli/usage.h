// Each subcommand's flags and help. Parsing fills in the options, which must outlive it.
#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "report/cli/commands.h"
#include "report/cli/flags.h"

namespace tfmon::cli {

CLI::App& AddRun(CLI::App& app, RunOptions& options);
CLI::App& AddReport(CLI::App& app, ReportOptions& options);
CLI::App& AddTop(CLI::App& app, TopOptions& options);
CLI::App& AddPauseOrResume(CLI::App& app, const std::string& name, const char* summary,
                           std::string& target);
CLI::App& AddInspect(CLI::App& app, InspectOptions& options);
CLI::App& AddDiff(CLI::App& app, DiffOptions& options);
CLI::App& AddAdvise(CLI::App& app, AdviseOptions& options);
CLI::App& AddTry(CLI::App& app, TryOptions& options);
CLI::App& AddCheck(CLI::App& app, CheckOptions& options);
CLI::App& AddExport(CLI::App& app, ExportRequest& request);

// The flags of this group each stand for a variable: --log-level for TFMON_LOG_LEVEL.
inline constexpr const char* kSettingsGroup = "Settings";

// The man page in roff. It is made from the commands' own flags and help, so it cannot differ from
// them.
std::string ManPageOf(const CLI::App& app);

}  // namespace tfmon::cli

// Writes the man page: a few fixed paragraphs around what the flags say of themselves.
#include <algorithm>
#include <cctype>

#include "report/cli/usage.h"

namespace tfmon::cli {
namespace {

constexpr const char* kManOpening = R"(.TH TFMON 1 "" "tfmon )" TFMON_VERSION R"(" "User Commands"
.nh
.ad l
.SH NAME
tfmon \- per-op memory monitor for TensorFlow Lite and LiteRT
.SH SYNOPSIS
.nf
\fBLD_PRELOAD=libtfmon.so\fR \fIprogram\fR [\fIargument\fR...]
\fBtfmon\fR \fIcommand\fR [\fIoption\fR...] [\fIargument\fR...]
\fBtfmon\fR [\fIcommand\fR] \fB\-\-help\fR
.fi
.SH DESCRIPTION
Preloaded into an unmodified program, \fBlibtfmon.so\fR counts every allocation and charges it to the
op being run. It writes a \fIcapture\fR, named \fIprogram\fB.\fIpid\fB.tfmon\fR, which can be read
while the program runs and after it is killed. The \fBtfmon\fR command starts such a run, and reads,
compares and exports captures.
.PP
Each setting of \fBtfmon run\fR is also a variable that the library reads under a plain preload.
In a size, K, M, G and KiB, MiB, GiB are binary and kB, MB, GB are decimal, in any case.
.SH COMMANDS
)";

constexpr const char* kManClosing = R"(.SH EXIT STATUS
\fBtfmon run\fR exits as its program does. The other commands exit with 0 on success, with 1 if a
limit or a budget is broken, and with 2 after bad usage or if they cannot answer.
.SH SEE ALSO
\fBld.so\fR(8), and the manual in the source's \fIdocs\fR folder, which the Debian package puts in
\fI/usr/share/doc/tfmon/docs\fR.
)";

// No line of the result can be taken for a request, and hyphens stay as they are typed.
std::string ForRoff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char letter : text) {
    if (letter == '-' || letter == '\\') {
      escaped += letter == '-' ? "\\-" : "\\e";
    } else {
      escaped.append(1, letter).append(letter == '\n' ? "\\&" : "");
    }
  }
  return escaped;
}

std::string VariableOf(const CLI::Option& setting) {
  const std::string& flag = setting.get_lnames().at(0);
  const bool is_negated = flag.starts_with("no-");
  std::string name = "TFMON_";
  for (const unsigned char letter : flag.substr(is_negated ? 3 : 0))
    name += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  if (setting.get_items_expected_min() != 0) return name;
  return name + (is_negated ? "=off" : "=1");
}

std::string EntryOf(const CLI::Option& option) {
  std::string entry = ".TP\n\\fB" + ForRoff(option.get_name(option.get_positional(), true));
  if (option.nonpositional() && option.get_items_expected_min() > 0)
    entry += " \\fI" + ForRoff(option.get_type_name());
  if (option.get_group() == kSettingsGroup) entry += "\\fR, or \\fB" + VariableOf(option);
  return entry + "\\fR\n" + ForRoff(option.get_description()) + ".\n";
}

std::string SectionOf(const CLI::App& command) {
  std::string usage = "tfmon " + command.get_name();
  std::string entries;
  for (const CLI::Option* option : command.get_options()) {
    if (option == command.get_help_ptr()) continue;
    if (option->get_positional()) usage += ' ' + option->get_name(true);
    entries += EntryOf(*option);
  }
  return ".SS " + ForRoff(usage) + '\n' + ForRoff(command.get_description()) + ".\n" + entries +
         ".PP\n.nf\n" + ForRoff(command.get_footer()) + "\n.fi\n";
}

}  // namespace

std::string ManPageOf(const CLI::App& app) {
  std::string page = kManOpening;
  for (const CLI::App* command : app.get_subcommands({})) page += SectionOf(*command);
  return page + kManClosing;
}

}  // namespace tfmon::cli

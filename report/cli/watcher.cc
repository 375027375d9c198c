#include "report/cli/watcher.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <fstream>
#include <iterator>
#include <optional>
#include <sstream>
#include <vector>

#include "buffer/file/capture_file.h"
#include "buffer/history/clock.h"
#include "buffer/history/footprints.h"
#include "buffer/os/process_size.h"
#include "buffer/record/catalog.h"
#include "report/cli/captures.h"
#include "report/cli/commands.h"

namespace tfmon::cli {
namespace {

std::string FileOf(pid_t pid, const char* name) {
  return "/proc/" + std::to_string(pid) + '/' + name;
}

struct Identity {
  std::string program;
  pid_t parent = 0;
  bool is_fork = false;  // It has not executed a program of its own.
  uint64_t start = 0;
};

std::optional<Identity> IdentityOf(pid_t pid) {
  constexpr uint64_t kForkedWithoutExec = 0x40;
  std::string text;
  std::getline(std::ifstream(FileOf(pid, "stat")), text, '\0');
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  if (close == std::string::npos) return std::nullopt;
  // These are the fields from the third on, as proc_pid_stat(5) numbers them.
  std::istringstream rest(text.substr(close + 1));
  const std::vector<std::string> fields{std::istream_iterator<std::string>(rest), {}};
  if (fields.size() < 20) return std::nullopt;
  return Identity{text.substr(open + 1, close - open - 1), std::stoi(fields[1]),
                  (std::stoull(fields[6]) & kForkedWithoutExec) != 0, std::stoull(fields[19])};
}

bool RecordsItself(pid_t pid) {
  try {
    CaptureOf(std::to_string(pid));
    return true;
  } catch (const Error&) {
    return false;
  }
}

// The watcher is the only writer of these tables.
class NoWriters final : public TableWriters {
 public:
  void WhileLocked(const std::function<void()>& read) override { read(); }
  int WhileFrozen(const std::function<int(bool)>& move) override { return move(false); }
};

}  // namespace

// The tables are made once the process is worth a capture.
struct Watcher::Member {
  explicit Member(Identity seen) : identity(std::move(seen)) {}
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member() {
    if (!capture) return;
    capture->Restore();
    capture->Seal();
    capture.reset();
    catalog.Close();
    storage.Close();
  }

  Identity identity;
  uint64_t first_seen = MonotonicNanoseconds();
  int64_t inherited_bytes = 0;
  bool records_itself = false;
  Storage storage{};
  Catalog catalog;
  tfmon::Clock clock;
  NoWriters writers;
  std::optional<CaptureFile> capture;
};

Watcher::Watcher(std::string folder, int64_t run_id, pid_t root)
    : folder_(std::move(folder)), run_id_(run_id), root_(root) {}

Watcher::~Watcher() = default;

// Only a process that is new since the last round is looked at. Its parent may be new too, and have
// a higher pid.
void Watcher::FindNewMembers() {
  std::set<pid_t> listed;
  std::multimap<pid_t, std::pair<pid_t, Identity>> by_parent;
  for (const std::string& name : NamesIn("/proc")) {
    const std::optional<int> pid = AsPid(name);
    if (!pid || !listed.insert(*pid).second || listed_.contains(*pid)) continue;
    if (std::optional<Identity> identity = IdentityOf(*pid))
      by_parent.insert({*pid == root_ ? -1 : identity->parent, {*pid, *identity}});
  }
  listed_ = std::move(listed);
  std::vector<pid_t> parents{-1};
  for (const auto& [pid, member] : members_) parents.push_back(pid);
  while (!parents.empty()) {
    const pid_t parent = parents.back();
    parents.pop_back();
    const auto [first, last] = by_parent.equal_range(parent);
    for (auto child = first; child != last; ++child) {
      const auto& [pid, identity] = child->second;
      auto member = std::make_unique<Member>(identity);
      if (identity.is_fork)
        member->inherited_bytes = ReadProcessSize(FileOf(identity.parent, "status").c_str(),
                                                  FileOf(identity.parent, "statm").c_str())
                                      .anonymous_bytes;
      members_[pid] = std::move(member);
      parents.push_back(pid);
    }
  }
}

// The file's name differs from the one that the process would take for itself.
void Watcher::StartCapture(pid_t pid, Member& member) const {
  if (!member.storage.Open()) return;
  Header& header = *member.storage.header;
  member.clock.Start(header);
  member.catalog.Open(member.storage);
  const Identity& identity = member.identity;
  std::string command_line;
  std::getline(std::ifstream(FileOf(pid, "cmdline")), command_line, '\n');
  std::ranges::replace(command_line, '\0', ' ');
  header.pid = pid;
  header.program = member.catalog.InternName(identity.program);
  header.command_line = member.catalog.InternName(command_line);
  header.limitations = BitOf(Limitation::kMallocUnseen) | BitOf(Limitation::kWatchedFromOutside);
  header.run_id.Set(run_id_);
  header.root_pid.Set(root_);
  header.parent_pid.Set(identity.parent);
  if (identity.is_fork) {
    header.forked_from = identity.parent;
    header.inherited_bytes.Set(member.inherited_bytes);
  }
  member.capture.emplace(
      member.storage, member.writers,
      CaptureFile::Options{.output_folder = folder_, .program = identity.program + "-watched"});
  member.capture->Open(true);
}

bool Watcher::Read(pid_t pid, Member& member) {
  const ProcessSize size =
      ReadProcessSize(FileOf(pid, "status").c_str(), FileOf(pid, "statm").c_str());
  if (size.resident_bytes == 0) return false;
  const int64_t bytes = size.anonymous_bytes + size.swapped_bytes;
  const int64_t inherited = std::min(member.inherited_bytes, bytes);
  if (!member.capture) {
    if (!IsWorthACapture(bytes - inherited, MonotonicNanoseconds() - member.first_seen))
      return true;
    member.records_itself = RecordsItself(pid);
    if (!member.records_itself) StartCapture(pid, member);
    if (!member.capture) return true;
  }
  Header& header = *member.storage.header;
  member.clock.Calibrate(header);
  header.footprint_bytes.Set(bytes);
  header.highest_footprint_bytes.Raise(bytes);
  header.highest_seen_anonymous_bytes.Raise(size.anonymous_bytes);
  header.highest_seen_rss_bytes.Raise(size.high_water_bytes);
  header.high_water_bytes.Set(size.high_water_bytes);
  header.droppable_bytes.Set(size.resident_bytes - size.anonymous_bytes);
  // What it has inherited counts with its parent.
  AddFootprintOverTime(member.storage, member.clock.Ticks(),
                       {.bytes = bytes,
                        .shared_bytes = inherited,
                        .rss_bytes = size.resident_bytes,
                        .highest_rss_bytes = size.high_water_bytes});
  member.capture->Step();
  return true;
}

int64_t Watcher::Poll() {
  constexpr std::chrono::nanoseconds kLeastInterval = std::chrono::milliseconds(50);
  // The watcher takes at most a two-hundredth of one processor.
  constexpr int kWaitFactor = 200;
  const std::clock_t start = std::clock();
  const bool is_first = listed_.empty();
  FindNewMembers();
  for (auto next = members_.begin(); next != members_.end();) {
    auto& [pid, member] = *next;
    const std::optional<Identity> now = IdentityOf(pid);
    bool is_alive = now && now->start == member->identity.start;
    // A new program may record itself, or no longer do so.
    const bool has_executed =
        is_alive && (now->is_fork != member->identity.is_fork ||
                     (now->program != member->identity.program && !member->capture));
    if (has_executed) {
      const int64_t inherited = now->is_fork ? member->inherited_bytes : 0;
      member = std::make_unique<Member>(*now);
      member->inherited_bytes = inherited;
    }
    if (is_alive && !member->records_itself) is_alive = Read(pid, *member);
    next = is_alive ? std::next(next) : members_.erase(next);
  }
  const auto spent =
      std::chrono::nanoseconds(std::chrono::seconds(1)) * (std::clock() - start) / CLOCKS_PER_SEC;
  // The first round reads every process of the machine, and later ones do not.
  return (is_first ? kLeastInterval : std::max(kLeastInterval, kWaitFactor * spent)).count();
}

}  // namespace tfmon::cli

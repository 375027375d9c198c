#include "hooks/inspect/target/dump.h"

#include <fcntl.h>

#include <cerrno>
#include <cstring>

#include "buffer/os/file_version.h"

namespace tfmon::inspect {
namespace {

class DumpFile final : public Target {
 public:
  DumpFile(const std::string& path, uint64_t address) : file_(path.c_str(), O_RDONLY) {
    if (!file_.IsOpen()) throw TargetError("cannot open " + path + ": " + std::strerror(errno));
    const Stat status = file_.Status().value_or(Stat{});
    if (!S_ISREG(status.st_mode)) throw TargetError(path + " is not a regular file");
    range_ = {address, address + status.st_size};
    if (range_.end < range_.begin)
      throw TargetError(path + " does not fit in memory at that address");
    identity_.program = path.substr(path.rfind('/') + 1);
    identity_.unix_nanoseconds = FileVersion::Of(status).modified_nanoseconds;
    regions_.push_back({.range = range_, .is_writable = true});
    resident_.Append(range_);
  }

 private:
  Stretch ReadStored(Range range, std::byte* out) const override {
    const uint64_t bytes = range_.Contains(range.begin) ? range.CutTo(range_).size() : 0;
    return {bytes != 0 && file_.Read(out, bytes, range.begin - range_.begin) ? bytes : 0, true};
  }

  File file_;
  Range range_;
};

}  // namespace

std::unique_ptr<Target> OpenDump(const std::string& path, uint64_t address) {
  return std::make_unique<DumpFile>(path, address);
}

}  // namespace tfmon::inspect

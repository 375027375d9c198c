#include "hooks/apply/weight_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstring>
#include <map>
#include <string_view>
#include <vector>

#include "buffer/os/sync.h"
#include "hooks/graph/model_identity.h"

namespace tfmon {
namespace {

// A file that is being written has this and a number for its suffix. If its writer is killed, it is
// evicted like any other.
constexpr std::string_view kPartSuffix = ".part-";
constexpr size_t kHashDigits = 16;

// The name is HASH-BYTES and a suffix, so that a listing alone gives the folder's size.
std::string FileNameOf(AddressRange pages, WeightKind kind) {
  uint64_t hash = HashOfBytes(reinterpret_cast<const void*>(pages.begin), pages.size());
  std::string name;
  for (; name.size() < kHashDigits; hash >>= 4) name += "0123456789abcdef"[hash & 15];
  return name.append("-")
      .append(std::to_string(pages.size()))
      .append(kWeightFileSuffixes[static_cast<size_t>(kind)]);
}

// 0 for a file that is not the cache's, which is never counted or removed.
uint64_t BytesInName(std::string_view name) {
  if (name.find_first_not_of("0123456789abcdef") != kHashDigits || name[kHashDigits] != '-')
    return 0;
  uint64_t bytes = 0;
  const char* end = name.data() + name.size();
  const std::string_view suffix(std::from_chars(&name[kHashDigits] + 1, end, bytes).ptr, end);
  const bool is_known =
      std::ranges::count(kWeightFileSuffixes, suffix) != 0 || suffix.starts_with(kPartSuffix);
  return is_known ? bytes : 0;
}

// Whoever can write to a mapped file can change the weights after they were compared.
bool IsClosedToOthers(const Stat& status) {
  return (status.st_uid == geteuid() || status.st_uid == 0) &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::optional<NotApplied> CheckFolder(const File& folder) {
  // These are tmpfs and ramfs; and NFS, three versions of SMB, and Ceph. There, a file that another
  // machine evicts is gone from under its mappings.
  constexpr std::array<uint32_t, 2> kInMemory = {0x01021994, 0x858458F6};
  constexpr std::array<uint32_t, 5> kOnNetwork = {0x6969, 0x517B, 0xFF534D42, 0xFE534D42, 0xC36400};
  const std::optional<Stat> status = folder.Status();
  struct statfs64 disk{};
  if (!status || fstatfs64(folder.number(), &disk) != 0) return {{Obstacle::kCacheUnopened, errno}};
  if (!IsClosedToOthers(*status)) return {{Obstacle::kCacheNotPrivate}};
  const auto type = static_cast<uint32_t>(disk.f_type);
  if (std::ranges::count(kInMemory, type) != 0) return {{Obstacle::kCacheInMemory}};
  if (std::ranges::count(kOnNetwork, type) != 0) return {{Obstacle::kCacheOnNetwork}};
  return {};
}

// The file is read and not mapped, since a fault on a mapping could only raise SIGBUS.
File OpenIfEqual(const File& folder, const std::string& name, AddressRange pages) {
  constexpr size_t kPieceBytes = 32 << 10;
  File file(folder, name.c_str(), O_RDONLY | O_NOFOLLOW);
  const std::optional<Stat> status = file.Status();
  if (!status || !S_ISREG(status->st_mode) || !IsClosedToOthers(*status) ||
      static_cast<uint64_t>(status->st_size) != pages.size()) {
    return {};
  }
  flock(file.number(), LOCK_SH | LOCK_NB);
  std::vector<char> piece(kPieceBytes);
  for (size_t done = 0; done < pages.size(); done += kPieceBytes) {
    const size_t bytes = std::min(kPieceBytes, pages.size() - done);
    if (!file.Read(piece.data(), bytes, done) ||
        std::memcmp(piece.data(), reinterpret_cast<const void*>(pages.begin + done), bytes) != 0)
      return {};
  }
  return file;
}

// Dirty pages count against a memory limit until they are written, so there are few at a time. The
// last sync also reports a failed write, which would otherwise show only once a page was evicted.
int WriteAndSync(const File& file, AddressRange pages) {
  constexpr size_t kSliceBytes = 4 << 20;
  for (size_t done = 0; done < pages.size(); done += kSliceBytes) {
    const auto* slice = reinterpret_cast<const void*>(pages.begin + done);
    if (const int error = file.Write(slice, std::min(kSliceBytes, pages.size() - done), done))
      return error;
    if (fdatasync(file.number()) != 0) return errno;
  }
  return 0;
}

// A fixed mapping that fails can leave a hole, so the file is mapped elsewhere and then moved.
int MapOver(const File& file, AddressRange pages) {
  void* mapped =
      SystemMap(nullptr, pages.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE, file.number(), 0);
  if (mapped == MAP_FAILED) return errno;
  if (MoveOver(static_cast<std::byte*>(mapped), reinterpret_cast<std::byte*>(pages.begin),
               pages.size())) {
    return 0;
  }
  const int error = errno;
  SystemUnmap(mapped, pages.size());
  return error;
}

File CreatePart(const File& folder, const std::string& name, std::string& part_name) {
  constexpr int kMostWriters = 1000;
  for (int writer = 0;; ++writer) {
    part_name = name.substr(0, name.find('.')).append(kPartSuffix).append(std::to_string(writer));
    File part(folder, part_name.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0400);
    if (part.IsOpen() || errno != EEXIST || writer == kMostWriters) return part;
  }
}

template <class Visit>
void ForEachWeightFile(const File& folder, Visit visit) {
  std::vector<uint64_t> buffer(1024);
  ForEachName(File(folder, ".", O_RDONLY | O_DIRECTORY), buffer, INT_MAX, false,
              [&](const char* name) {
                if (const uint64_t bytes = BytesInName(name)) visit(name, bytes);
              });
}

}  // namespace

File WeightCache::OpenFolder() const {
  File folder(folder_.c_str(), O_RDONLY | O_DIRECTORY);
  if (folder.IsOpen() || errno != ENOENT) return folder;
  for (size_t end = 0; end != std::string::npos;) {
    end = folder_.find('/', end + 1);
    if (mkdir(folder_.substr(0, end).c_str(), 0700) != 0 && errno != EEXIST) return {};
  }
  return {folder_.c_str(), O_RDONLY | O_DIRECTORY};
}

// Evicts the files that were read longest ago, but none that a process has mapped or is writing.
bool WeightCache::KeepWithinLimit(const File& folder) const {
  uint64_t total = 0;
  ForEachWeightFile(folder, [&](const char* /*name*/, uint64_t size) { total += size; });
  if (total <= limit_bytes_) return true;
  std::multimap<int64_t, std::string> by_last_use;
  ForEachWeightFile(folder, [&](const char* name, uint64_t /*size*/) {
    if (Stat status{}; fstatat64(folder.number(), name, &status, AT_SYMLINK_NOFOLLOW) == 0)
      by_last_use.emplace(std::max(status.st_atime, status.st_mtime), name);
  });
  for (const auto& [last_use, name] : by_last_use) {
    const File file(folder, name.c_str(), O_RDONLY | O_NOFOLLOW);
    if (file.IsOpen() && flock(file.number(), LOCK_EX | LOCK_NB) != 0) continue;
    if (unlinkat(folder.number(), name.c_str(), 0) == 0) total -= BytesInName(name);
    if (total <= limit_bytes_) return true;
  }
  return false;
}

// The part's name claims its room before anything is written. Of several writers, the first to
// finish gives the file, so that all of them share its pages.
std::optional<NotApplied> WeightCache::Publish(const File& folder, const std::string& name,
                                               AddressRange pages, File& published) const {
  if (pages.size() > limit_bytes_) return {{Obstacle::kCacheAtLimit}};
  if (const int error = CheckRoom(folder, pages.size()))
    return {{Obstacle::kCacheUnwritten, error}};
  std::string part_name;
  const File part = CreatePart(folder, name, part_name);
  if (!part.IsOpen()) return {{Obstacle::kCacheUnwritten, errno}};
  flock(part.number(), LOCK_SH | LOCK_NB);
  const int at = folder.number();
  const bool has_room = KeepWithinLimit(folder);
  int error = has_room ? WriteAndSync(part, pages) : 0;
  if (has_room && error == 0) {
    linkat(at, part_name.c_str(), at, name.c_str(), 0);
    published = OpenIfEqual(folder, name, pages);
    // The name is a corrupt file's, or the file system has no links.
    if (!published.IsOpen()) {
      error = renameat(at, part_name.c_str(), at, name.c_str()) == 0 ? 0 : errno;
      published = OpenIfEqual(folder, name, pages);
      if (error == 0) part_name.clear();
    }
  }
  if (!part_name.empty()) unlinkat(at, part_name.c_str(), 0);
  if (published.IsOpen()) return {};
  return {has_room ? NotApplied{Obstacle::kCacheUnwritten, error}
                   : NotApplied{Obstacle::kCacheAtLimit}};
}

std::optional<NotApplied> WeightCache::Back(AddressRange pages, WeightKind kind) const {
  const NoCancellation no_cancellation;
  const File folder = OpenFolder();
  if (const auto failure = CheckFolder(folder)) return failure;
  const std::string name = FileNameOf(pages, kind);
  File file = OpenIfEqual(folder, name, pages);
  if (!file.IsOpen()) {
    if (const auto failure = Publish(folder, name, pages, file)) return failure;
  }
  if (const int error = MapOver(file, pages)) return {{Obstacle::kMappingRefused, error}};
  return {};
}

}  // namespace tfmon

#include "buffer/file/checkpoints.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "buffer/format/checksum.h"
#include "buffer/os/pages.h"

namespace tfmon {
namespace {

// The head and each checkpoint have disk blocks of their own.
constexpr uint64_t kBlockBytes = 4096;

uint64_t InWholeBlocks(uint64_t bytes) { return (bytes + kBlockBytes - 1) & -kBlockBytes; }

// The kernel can drop the pages of files, so their growth leads to no kill.
int64_t UnevictableBytesOf(const Process& process) {
  return process.highest_footprint_bytes.Get().value_or(0);
}

uint32_t ChecksumOf(CheckpointHead head) {
  head.preamble.checksum = 0;
  return Checksum(0, &head, sizeof head);
}

}  // namespace

std::optional<CheckpointHead> ReadCheckpointHead(const File& file) {
  // The read can meet a write of the head half way.
  constexpr int kAttempts = 3;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    CheckpointHead head{};
    if (!file.Read(&head, sizeof head, 0) || head.preamble.magic != kMagic ||
        head.preamble.has_checkpoints == 0)
      break;
    if (ChecksumOf(head) != head.preamble.checksum) continue;
    head.live_path.back() = '\0';
    return head;
  }
  return std::nullopt;
}

void CheckpointFile::Adopt(File file, std::string path) {
  Abandon();
  path_ = std::move(path);
  file_ = std::move(file);
  if (const std::optional<Stat> status = file_.Status()) identity_ = FileIdentity::Of(*status);
  first_page_ = MapShared(file_, 0, PageBytes(), PROT_NONE);
  space_at_creation_ = SpaceOf(file_);
  // On overlayfs a mapping keeps the underlying file, and the lock goes with the descriptor.
  is_locked_ = first_page_ != nullptr && !space_at_creation_->is_overlay && file_.LockAsWriter();
}

void CheckpointFile::Unmap() {
  if (first_page_ != nullptr) SystemUnmap(std::exchange(first_page_, nullptr), PageBytes());
}

void CheckpointFile::Abandon() {
  Unmap();
  *this = {};
}

CheckpointFile::Condition CheckpointFile::Check() const {
  const std::optional<Stat> status = StatusAt(path_.c_str());
  if (!status) return errno == ENOENT || errno == ENOTDIR ? Condition::kGone : Condition::kIntact;
  if (FileIdentity::Of(*status) != identity_) return Condition::kGone;
  return static_cast<uint64_t>(status->st_size) < used_bytes_ ? Condition::kTruncated
                                                              : Condition::kIntact;
}

void CheckpointFile::Reset() {
  head_.checkpoints = {};
  used_bytes_ = extended_bytes_ = 0;
}

// Returns ESTALE if the file has lost what was written to it.
int CheckpointFile::Reopen() {
  if (file_.IsOpen()) return 0;
  File file(path_.c_str(), O_RDWR | O_NOFOLLOW);
  const std::optional<Stat> status = file.Status();
  if (!status) return errno;
  if (FileIdentity::Of(*status) != identity_) return ENOENT;
  if (static_cast<uint64_t>(status->st_size) < used_bytes_) return ESTALE;
  file_ = std::move(file);
  return 0;
}

void CheckpointFile::ExtendAhead() {
  if (extended_bytes_ != 0 || first_page_ == nullptr || Reopen() != 0) return;
  extended_bytes_ = AddHole(file_, used_bytes_, SpaceOf(file_).room_bytes);
}

int CheckpointFile::Place(uint64_t bytes, uint64_t& offset) {
  const CheckpointPlace& latest = head_.checkpoints[0];
  const bool fits_before = latest.bytes == 0 || kBlockBytes + bytes <= latest.offset;
  offset = fits_before ? kBlockBytes : InWholeBlocks(latest.offset + latest.bytes);
  const int error = Reopen();
  if (error != 0 && offset + bytes > extended_bytes_) return error;
  if (error == 0 && offset + bytes > FileSizeLimit()) return EFBIG;
  const std::optional<DiskSpace> known = std::exchange(space_at_creation_, std::nullopt);
  if (offset + bytes <= used_bytes_) return 0;
  // In a jail the disk cannot be asked, and the hole's size is what keeps to the reserve.
  const DiskSpace space = known ? *known : error == 0 ? SpaceOf(file_) : SpaceAt(path_.c_str());
  const auto added = static_cast<int64_t>(InWholeBlocks(offset + bytes) - used_bytes_);
  return added > space.room_bytes ? kWithinReserve : 0;
}

int CheckpointFile::Write(std::span<const std::byte> bytes, uint64_t offset) {
  const uint64_t end = offset + bytes.size();
  int error = Reopen();
  if (error == 0) {
    error = file_.Write(bytes.data(), bytes.size(), offset);
  } else if (error != ESTALE && end <= extended_bytes_) {
    const size_t view_bytes = RoundUpToPages(static_cast<size_t>(end));
    std::byte* const view = MapAgain(first_page_, view_bytes);
    if (view == nullptr) return errno;
    // Read-ahead would fill the page cache with the hole's zeros.
    madvise(view, view_bytes, MADV_RANDOM);
    error = mprotect(view, view_bytes, PROT_READ | PROT_WRITE) == 0
                ? CopyIntoMapping(view + offset, bytes.data(), bytes.size())
                : errno;
    SystemUnmap(view, view_bytes);
  }
  if (error == 0) used_bytes_ = std::max(used_bytes_, end);
  return error;
}

int CheckpointFile::Commit(const CheckpointPlace& place) {
  head_.checkpoints = {place, head_.checkpoints[0]};
  return WriteHead();
}

int CheckpointFile::WriteHead() {
  if (used_bytes_ == 0) {
    int error = Reopen();
    if (error == 0) error = CheckRoom(file_, sizeof head_);
    if (error != 0) return error;
  }
  head_.preamble = {.magic = kMagic,
                    .format_version = kFormatVersion,
                    .preamble_bytes = sizeof(Preamble),
                    .has_checkpoints = 1};
  head_.preamble.checksum = ChecksumOf(head_);
  return Write(std::as_bytes(std::span(&head_, 1)), 0);
}

uint64_t NanosecondsToWaitAfter(uint64_t bytes, uint64_t bytes_a_day) {
  constexpr uint64_t kRecordBytes = 3 * kBlockBytes;
  constexpr uint64_t kNanosecondsInADay = 86'400'000'000'000;
  return (InWholeBlocks(bytes) + kRecordBytes) * (kNanosecondsInADay / bytes_a_day);
}

bool CheckpointPace::IsDue(const Process& process, uint64_t now) const {
  return Load(process.totals.all.peak_bytes) >= next_peak_bytes_ ||
         UnevictableBytesOf(process) >= next_unevictable_bytes_ || IsDueByInvokes(process) ||
         now >= next_nanoseconds_;
}

void CheckpointPace::OnCheckpoint(const Process& process, uint64_t bytes, uint64_t now) {
  constexpr uint64_t kSteadyBytesADay = 5'000'000;
  // The first invoke brings the ops, and the later two a verdict on leaks.
  constexpr std::array<uint64_t, 3> kInvokesWithCheckpoints = {1, 16, 128};
  const uint64_t invokes = Load(process.cycles.invokes);
  const int64_t peak_bytes = Load(process.totals.all.peak_bytes);
  const int64_t rss_bytes = process.highest_seen_rss_bytes.Get().value_or(0);
  // Imports and loads grow fast in every program, so they get coarser steps.
  const int64_t level = std::max(peak_bytes, rss_bytes);
  const int64_t step =
      invokes == 0 ? std::max<int64_t>(level / 8, 8 << 20) : std::max<int64_t>(level / 16, 1 << 20);
  next_peak_bytes_ = peak_bytes + step;
  next_unevictable_bytes_ = UnevictableBytesOf(process) + step;
  const auto* const next = std::ranges::upper_bound(kInvokesWithCheckpoints, invokes);
  Store(next_invokes_, next != kInvokesWithCheckpoints.end() ? *next : UINT64_MAX);
  next_nanoseconds_ = now + NanosecondsToWaitAfter(bytes, kSteadyBytesADay);
}

}  // namespace tfmon

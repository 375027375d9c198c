#include "shim/output/capture_home.h"

#include <unistd.h>

#include <utility>

#include "buffer/file/file_io.h"
#include "hooks/process/monitor.h"

namespace tfmon {
namespace {

using Place = Storage::Place;

// Renamed within the folder, it is still found there, and a second name would count it twice.
bool IsAmongCaptures(const std::string& path, const OutputFiles& files) {
  struct stat64 here{};
  struct stat64 there{};
  return path.ends_with(".tfmon") && stat64(files.directory().c_str(), &here) == 0 &&
         stat64(path.substr(0, path.rfind('/') + 1).c_str(), &there) == 0 &&
         here.st_dev == there.st_dev && here.st_ino == there.st_ino;
}

}  // namespace

int CaptureHome::Open() {
  if (const std::optional<FileOnDisk> spare = std::exchange(spare_, std::nullopt)) {
    const int error = g_recorder.MoveToSpare(*spare, files_.PathOf(".tfmon").c_str());
    SystemUnmap(spare->spare_page, PageBytes());
    return error;
  }
  int file = -1;
  if (const int error = files_.Claim(file); error != 0) return error;
  const int error = g_recorder.MoveToFile(file, files_.PathOf(".tfmon").c_str());
  close(file);
  if (error != 0) unlink(files_.PathOf(".tfmon").c_str());
  return error;
}

bool CaptureHome::MakeSpare() {
  int file = -1;
  if (spare_ || files_.Claim(file) != 0) return false;
  if (g_recorder.storage.MakeSpare(file, spare_.emplace()) != 0) {
    spare_.reset();
    unlink(files_.PathOf(".tfmon").c_str());
    files_.Forget();
  }
  close(file);
  return spare_.has_value();
}

void CaptureHome::ForgetInChild() {
  if (spare_) SystemUnmap(spare_->spare_page, PageBytes());
  spare_.reset();
  has_sealed_copy_ = false;
  files_.Forget();
}

int CaptureHome::MapAnew() {
  return files_.Replace(".tfmon", [&](int file) {
    return g_recorder.MoveToFile(file, files_.PathOf(".tfmon").c_str());
  });
}

void CaptureHome::Restore() {
  Storage& storage = g_recorder.storage;
  if (!storage.IsInFile() || has_sealed_copy_) return;
  std::string present;
  const Place place = storage.FindFile(files_.PathOf(".tfmon"), present);
  if (place == Place::kElsewhere) {
    if (!IsAmongCaptures(present, files_) && files_.ClaimAgain() == 0)
      storage.LinkFileAt(files_.PathOf(".tfmon"));
  } else if (place == Place::kDeleted && files_.ClaimAgain() == 0) {
    // A thread that is about to use TFLite now waits for the results' lock, as the first one does.
    const bool was_active = __atomic_exchange_n(&g_monitor.is_active, false, __ATOMIC_SEQ_CST);
    if (g_recorder.OtherThreads() != Recorder::Others::kInScopes) MapAnew();
    if (was_active) Store(g_monitor.is_active, true, __ATOMIC_RELEASE);
  }
}

int CaptureHome::Seal(bool has_ended) {
  Storage& storage = g_recorder.storage;
  if (!files_.IsClaimed()) return 0;
  if (storage.IsInFile() && !has_sealed_copy_) {
    if (!has_ended) return 0;
    std::string present;
    const Place place = storage.FindFile(files_.PathOf(".tfmon"), present);
    if (place == Place::kElsewhere && IsAmongCaptures(present, files_) &&
        !storage.HasNoted(Limitation::kFileIncomplete))
      return 0;
    if (const int error = place == Place::kThere ? 0 : files_.ClaimAgain()) return error;
  }
  const int error =
      files_.Replace(".tfmon", [](int file) { return g_recorder.WriteSealedCopy(file); });
  has_sealed_copy_ = has_sealed_copy_ || error == 0;
  return error;
}

void CaptureHome::Unseal() {
  const Storage& storage = g_recorder.storage;
  if (has_sealed_copy_ && storage.IsInFile() && MapAnew() == 0) has_sealed_copy_ = false;
}

std::string CaptureHome::Path() {
  std::string path = files_.PathOf(".tfmon");
  if (has_sealed_copy_) return path;
  if (!g_recorder.storage.IsInFile()) return "";
  std::string present;
  const Place place = g_recorder.storage.FindFile(path, present);
  return place == Place::kDeleted ? "" : place == Place::kElsewhere ? present : path;
}

}  // namespace tfmon

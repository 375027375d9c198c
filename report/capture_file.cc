// Maps a capture's file, and reads it or flips its process's switch.
#include "report/capture_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "buffer/format/packing.h"
#include "buffer/record/recorder.h"
#include "report/analysis/analyze.h"
#include "report/read/find_tables.h"
#include "report/read/legacy/old_formats.h"
#include "report/read/live_writer.h"
#include "report/read/read_facts.h"

namespace tfmon::report {
namespace {

struct MappedFile {
  std::shared_ptr<void> owner;
  FoundTables found;
  bool is_running = false;
};

bool HasRunningWriter(const FoundTables& found, int file, const void* mapping) {
  if (!found.packed.empty()) return false;
  const Header header = ReadHeader(found.tables);
  const uint64_t alive = header.started_unix_nanoseconds - header.clock_start.nanoseconds +
                         header.clock_latest[header.clock_turn & 1].nanoseconds;
  if (header.has_exited != 0 || header.was_sealed_after_death != 0) return false;
  const Writer writer{header.pid, found.tables.Blob(header.program), alive};
  // A process that has no mapped file writes sealed copies as it goes.
  return found.is_sealed ? HasProcessLike(writer) : IsRunning(writer, file, mapping);
}

OpenCapture ReadPlain(const FoundTables& found, bool is_running, Undecided while_running) {
  if (!found.packed.empty()) throw CaptureError("the capture's header is damaged");
  Snapshot snapshot(found.tables, nullptr, is_running ? while_running : Undecided::kInHeap);
  // A running writer may have grown the file since it was mapped.
  if (found.is_damaged || (found.lacks_items && !is_running)) snapshot.is_damaged = true;
  return {.report = std::move(*Analyze(std::move(*ReadFacts(snapshot, is_running)))),
          .timeline = MakeTimeline(snapshot)};
}

OpenCapture Read(const FoundTables& found, bool is_running, Undecided while_running) {
  if (found.packed.empty()) return ReadPlain(found, is_running, while_running);
  struct alignas(64) Words : std::array<uint64_t, kMostPackedBytes / sizeof(uint64_t)> {};
  // Not zeroed, so that only the pages in use become resident.
  const std::shared_ptr<Words> words(new Words);  // NOLINT(modernize-make-shared)
  const size_t count = UnpackCapture(found.packed, *words);
  if (count * sizeof(uint64_t) < sizeof(Preamble) ||
      std::memcmp(words->data(), kMagic.data(), kMagic.size()) != 0)
    throw CaptureError("the capture's header is damaged");
  FoundTables plain = Upgraded(FindTables(std::as_bytes(std::span(*words).first(count))));
  plain.is_damaged = plain.is_damaged || found.is_damaged;
  OpenCapture capture = ReadPlain(plain, false, while_running);
  capture.mapping = words;
  return capture;
}

MappedFile Map(const std::string& path, bool is_writable) {
  const int file = open(path.c_str(), (is_writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) throw CaptureError(std::strerror(errno));
  const std::shared_ptr<void> closer(nullptr, [file](void*) { close(file); });
  struct stat status{};
  if (fstat(file, &status) != 0) throw CaptureError(std::strerror(errno));
  if (!S_ISREG(status.st_mode)) throw CaptureError("not a capture: it is not a regular file");
  if (status.st_size == 0) throw CaptureError("not a capture: the file is empty");
  const auto size = static_cast<size_t>(status.st_size);
  if (static_cast<off_t>(size) != status.st_size)
    throw CaptureError("too large for a 32-bit reader");
  MappedFile mapped;
  void* start =
      mmap(nullptr, size, PROT_READ | (is_writable ? PROT_WRITE : 0), MAP_SHARED, file, 0);
  if (start == MAP_FAILED && !is_writable)
    start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (start == MAP_FAILED)
    throw CaptureError(std::string("cannot map it: ") + std::strerror(errno));
  mapped.owner.reset(start, [size](void* pages) { munmap(pages, size); });
  mapped.found = Upgraded(FindStoredTables({static_cast<const std::byte*>(start), size}));
  mapped.is_running = HasRunningWriter(mapped.found, file, start);
  return mapped;
}

}  // namespace

OpenCapture OpenCaptureBytes(std::span<const std::byte> bytes, bool is_running) {
  return Read(Upgraded(FindStoredTables(bytes)), is_running, Undecided::kInHeap);
}

OpenCapture OpenCaptureFile(const std::string& path, Undecided while_running) {
  for (int attempts_left = 3;; --attempts_left) {
    const MappedFile mapped = Map(path, false);
    OpenCapture capture = Read(mapped.found, mapped.is_running, while_running);
    if (capture.mapping == nullptr) capture.mapping = mapped.owner;
    // What looks like damage in a running capture is a table that grew while it was read.
    if (!mapped.is_running || !capture.report.is_partial || attempts_left == 0) return capture;
  }
}

void SetCapturePaused(const std::string& path, bool is_paused) {
  const MappedFile mapped = Map(path, true);
  if (!mapped.is_running) throw CaptureError("its process is not running");
  if (mapped.found.is_sealed) throw CaptureError("it is a copy, which its process does not read");
  const Tables& tables = mapped.found.tables;
  if (mapped.found.upgraded) throw CaptureError("its process has an older release of libtfmon.so");
  SetProcessPaused(*reinterpret_cast<Process*>(tables[Table::kProcess].starts[0]), is_paused);
}

void AmendCapture(const std::string& path, const std::function<void(Process&)>& amend) {
  const MappedFile mapped = Map(path, true);
  const Chunks& table = mapped.found.tables[Table::kProcess];
  if (!mapped.found.upgraded && !mapped.found.is_sealed && table.item_bytes >= sizeof(Process))
    amend(*reinterpret_cast<Process*>(table.starts[0]));
}

}  // namespace tfmon::report

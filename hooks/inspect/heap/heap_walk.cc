#include "hooks/inspect/heap/heap_walk.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

namespace tfmon::inspect {
namespace {

constexpr uint64_t kWordBytes = sizeof(uint64_t);
constexpr uint64_t kPieceBytes = 4096;  // No machine has smaller pages.
constexpr uint64_t kWindowBytes = 64 << 10;
constexpr uint64_t kThreadHeapBytes = 64 << 20;

struct ChunkHeader {
  uint64_t previous_size = 0;
  uint64_t field = 0;

  uint64_t size() const { return field & ~chunk::kFlags; }
  bool Has(uint64_t flag) const { return (field & flag) != 0; }
  bool HasValidSize() const {
    return size() >= chunk::kLeastBytes && size() % chunk::kAlignment == 0;
  }
  bool MayBeFirst() const {
    return previous_size == 0 && Has(chunk::kPreviousInUse) && !Has(chunk::kIsMapped) &&
           HasValidSize();
  }
};

// The header of a thread's heap. Its size differs between releases.
struct ThreadHeapHeader {
  uint64_t arena = 0;
  uint64_t previous_heap = 0;
  uint64_t bytes = 0;
  uint64_t accessible_bytes = 0;

  uint64_t OwnBytes() const { return arena % kThreadHeapBytes; }
  bool IsValid() const {
    return (OwnBytes() == 32 || OwnBytes() == 48) && previous_heap % kThreadHeapBytes == 0 &&
           bytes != 0 && bytes <= accessible_bytes && accessible_bytes <= kThreadHeapBytes &&
           (bytes | accessible_bytes) % kPieceBytes == 0;
  }
};

// An arena's fields differ between releases, but always include these, in this order.
constexpr uint64_t kFastBins = 10;
constexpr uint64_t kWordsBetweenBins = 2;  // The top chunk and the last remainder.
constexpr uint64_t kBins = 127;            // Each has two links. The last is never used.
constexpr uint64_t kLeastWordsAfterBins = 6;

// Finds the end of an arena's bins in the range, by the last bin, whose links lead to itself.
std::optional<uint64_t> FindEndOfBins(const Target& target, Range range) {
  std::vector<uint64_t> words(range.size() / kWordBytes);
  if (!target.Read(range.begin, std::as_writable_bytes(std::span(words)))) return std::nullopt;
  for (size_t end = words.size(); end >= 2 * kBins; --end) {
    const uint64_t self = range.begin + (end - 2) * kWordBytes - chunk::kHeaderBytes;
    if (words[end - 2] == self && words[end - 1] == self &&
        std::count(&words[end - 2 * kBins], &words[end - 2], 0) == 0)
      return range.begin + end * kWordBytes;
  }
  return std::nullopt;
}

// The latest piece of the target that was read.
class Window {
 public:
  Window(const Target& target, const VisitWords& visit) : target_(target), visit_(visit) {}

  bool Holds(uint64_t address) const { return range_.Contains(address); }
  void Forget() { range_ = {}; }

  // Reads on from the address's page, up to `end` at most and not into pages that are absent.
  bool Load(uint64_t address, uint64_t end) {
    const uint64_t begin = address & -kPieceBytes;
    const auto resident = target_.resident().Overlapping({begin, begin + 1});
    end = resident.empty() ? 0 : std::min({end, begin + kWindowBytes, resident[0].end});
    range_ = {begin, std::max(end & -kPieceBytes, begin + kPieceBytes)};
    const auto words = std::span(words_).first(range_.size() / kWordBytes);
    if (!target_.Read(begin, std::as_writable_bytes(words))) {
      Forget();
      return false;
    }
    visit_(begin, words);
    return true;
  }

  // The address must be aligned, and in the window.
  ChunkHeader HeaderAt(uint64_t address) const {
    const size_t index = (address - range_.begin) / kWordBytes;
    return {words_[index], words_[index + 1]};
  }

 private:
  const Target& target_;
  const VisitWords& visit_;
  Range range_;
  std::vector<uint64_t> words_ = std::vector<uint64_t>(kWindowBytes / kWordBytes);
};

class HeapWalker {
 public:
  HeapWalker(const Target& target, HeapIndex& index, const VisitWords& visit,
             const ShowProgress& show_progress)
      : target_(target), index_(index), window_(target, visit), show_progress_(show_progress) {}

  WalkOutcome Walk() {
    // Advice on a block, or a fork, can split one of the allocator's mappings into several regions.
    RangeSet writable;
    for (const TargetRegion& region : target_.regions()) {
      if (region.IsPrivateAnonymous() && region.is_writable) writable.Append(region.range);
    }
    for (const Range& range : writable.All()) total_bytes_ += target_.resident().BytesIn(range);
    for (const Range& range : writable.All()) Search(range);
    FindMainArena();
    for (const uint64_t end_of_bins : arenas_) ReleaseFastBins(end_of_bins);
    return outcome_;
  }

 private:
  enum class HeapKind : uint8_t { kMain, kThread, kGuessed };

  struct Heap {
    HeapKind kind;
    uint64_t start;  // Of its mapping.
    uint64_t end;
  };

  struct Chunk {
    uint64_t address;
    ChunkHeader header;

    uint64_t End() const { return address + header.size(); }
  };

  void ShowProgressAt(uint64_t address) {
    constexpr uint64_t kStepBytes = 8 << 20;
    if (address < shown_address_ + kStepBytes) return;
    done_bytes_ += target_.resident().BytesIn({std::exchange(shown_address_, address), address});
    show_progress_(std::min(done_bytes_, total_bytes_), total_bytes_);
  }

  // Looks at the start of each resident page that is not yet known to be the allocator's.
  void Search(Range mapping) {
    for (const Range& resident : target_.resident().Overlapping(mapping)) {
      const Range pages = resident.CutTo(mapping);
      for (position_ = std::max(position_, pages.begin); position_ < pages.end;) {
        const uint64_t page = position_;
        position_ += kPieceBytes;
        ShowProgressAt(page);
        if (!window_.Holds(page) && !window_.Load(page, pages.end)) continue;
        if (!TryMappedChunk(page, mapping.end) && !TryThreadHeap(page, mapping.end))
          TryMainHeap(page, mapping.end);
        position_ = (position_ + kPieceBytes - 1) & -kPieceBytes;
      }
    }
  }

  bool TryMappedChunk(uint64_t page, uint64_t limit) {
    const ChunkHeader header = window_.HeaderAt(page);
    const uint64_t size = header.size();
    if (header.previous_size != 0 || header.field % kPieceBytes != chunk::kIsMapped || size == 0 ||
        size > limit - page)
      return false;
    // An aligned block has a second header, which gives its distance from the first.
    uint64_t lead = 0;
    for (uint64_t offset = chunk::kAlignment; offset < kPieceBytes; offset += chunk::kAlignment) {
      const ChunkHeader second = window_.HeaderAt(page + offset);
      if (second.previous_size == offset && second.field == header.field - offset) lead = offset;
    }
    lead += chunk::kHeaderBytes;
    index_.AddRange({page, page + size});
    index_.AddBlock({page + lead, size - lead, true});
    position_ = page + size;
    return true;
  }

  bool TryThreadHeap(uint64_t page, uint64_t limit) {
    if (page % kThreadHeapBytes != 0) return false;
    const auto header = target_.Read<ThreadHeapHeader>(page);
    if (!header || !header->IsValid()) return false;
    uint64_t first = page + header->OwnBytes();
    if (header->arena == first) {
      const auto end_of_bins = FindEndOfBins(target_, {first, page + kPieceBytes});
      if (!end_of_bins) return false;
      arenas_.push_back(*end_of_bins);
      first = (*end_of_bins + kLeastWordsAfterBins * kWordBytes + kWordBytes) & -chunk::kAlignment;
      // glibc 2.23 has added a word.
      if (!target_.Read<ChunkHeader>(first).value_or(ChunkHeader{}).MayBeFirst())
        first += chunk::kAlignment;
    }
    Heap heap{HeapKind::kThread, page, page + header->bytes};
    // A heap that has shrunk keeps its pages accessible.
    const uint64_t end = std::min(page + header->accessible_bytes, limit);
    if (WalkChunks(heap, first) && end > heap.end) {
      index_.AddRange({heap.end, end});
      index_.AddFree({heap.end, end});
      position_ = end;
    }
    return true;
  }

  // A core does not name the main heap, and nor does the kernel once brk has failed.
  void TryMainHeap(uint64_t page, uint64_t limit) {
    const TargetRegion* region = target_.RegionAt(page);
    if (region->name != "[heap]") {
      Heap heap{HeapKind::kGuessed, page, limit};
      if (page >= guesses_resume_at_ && window_.HeaderAt(page).MayBeFirst()) WalkChunks(heap, page);
      return;
    }
    // A static program puts its thread-local storage first.
    constexpr uint64_t kMostBytesBefore = 64 << 10;
    if (std::exchange(has_tried_main_heap_, true)) return;
    const uint64_t end = target_.PresentEndOfHeap(page).value_or(region->range.end);
    for (uint64_t first = page; first < std::min(page + kMostBytesBefore, end);
         first += chunk::kAlignment) {
      if (!window_.Holds(first) && !window_.Load(first, end)) return;
      Heap heap{HeapKind::kMain, page, end};
      if (window_.HeaderAt(first).MayBeFirst() &&
          (WalkChunks(heap, first) || position_ > first + kPieceBytes))
        return;
    }
  }

  // Whether the header can follow the pending chunks.
  bool IsConsistent(const Heap& heap, const ChunkHeader& header) const {
    if (header.Has(chunk::kIsMapped)) return false;
    if (header.Has(chunk::kInThreadArena) && heap.kind != HeapKind::kThread) return false;
    return header.Has(chunk::kPreviousInUse) ||
           (!pending_.empty() && header.previous_size == pending_.back().header.size());
  }

  bool IsUnchanged(const Chunk& chunk) const {
    return !target_.IsRunning() ||
           target_.Read<ChunkHeader>(chunk.address).value_or(ChunkHeader{}).size() ==
               chunk.header.size();
  }

  enum class Step : uint8_t { kOn, kAtEnd, kLost };

  Step TakeStep(Heap& heap, uint64_t address) {
    if (address == heap.end) return Step::kAtEnd;
    if (!window_.Holds(address)) {
      // After a large chunk, the next is likely to be large too.
      const bool is_sparse = !pending_.empty() && pending_.back().header.size() > 2 * kPieceBytes;
      if (!window_.Load(address, is_sparse ? address : heap.end)) return Step::kLost;
      if (!pending_.empty() && !IsUnchanged(pending_.back())) return Step::kLost;
      ShowProgressAt(address);
    }
    const ChunkHeader header = window_.HeaderAt(address);
    const bool is_consistent = IsConsistent(heap, header);
    if (is_consistent && header.HasValidSize() && header.size() <= heap.end - address) {
      pending_.push_back({address, header});
      return Step::kOn;
    }
    // A heap that is full ends in a fence of tiny chunks.
    const uint64_t end_of_page = (address | (kPieceBytes - 1)) + 1;
    const bool may_end_here = heap.kind == HeapKind::kGuessed || end_of_page == heap.end;
    if (is_consistent && may_end_here && header.size() <= chunk::kHeaderBytes &&
        header.field != 0 && end_of_page - address <= chunk::kLeastBytes) {
      pending_.push_back({address, {0, (end_of_page - address) | (header.field & chunk::kFlags)}});
      heap.end = end_of_page;
      return Step::kAtEnd;
    }
    // Another mapping can follow the top chunk of a heap whose end is not known.
    if (heap.kind == HeapKind::kGuessed && address % kPieceBytes == 0 &&
        !header.Has(chunk::kPreviousInUse)) {
      heap.end = address;
      return Step::kAtEnd;
    }
    return Step::kLost;
  }

  void RefreshEnd(Heap& heap) const {
    if (heap.kind == HeapKind::kMain)
      heap.end = target_.PresentEndOfHeap(heap.start).value_or(heap.end);
    if (heap.kind != HeapKind::kThread) return;
    if (const auto header = target_.Read<ThreadHeapHeader>(heap.start); header && header->IsValid())
      heap.end = heap.start + header->bytes;
  }

  // Counts the first pending chunks. Each must be followed by another, which says if it is in use.
  void Commit(size_t count) {
    for (size_t index = 0; index < count; ++index) {
      const Chunk& chunk = pending_[index];
      if (pending_[index + 1].header.Has(chunk::kPreviousInUse)) {
        index_.AddBlock(
            {chunk.address + chunk::kHeaderBytes, chunk.header.size() - chunk::kOverheadBytes});
      } else {
        index_.AddFree(
            {chunk.address + chunk::kOverheadBytes, chunk.End() + chunk::kOverheadBytes});
      }
    }
    pending_.erase(pending_.begin(), pending_.begin() + static_cast<ptrdiff_t>(count));
  }

  // Returns true if it has reached the heap's end.
  bool WalkChunks(Heap& heap, uint64_t first) {
    constexpr size_t kKeptChunks = 4096;
    constexpr size_t kChunksOfProof = 16;  // So many in a row do not come about by chance.
    constexpr int kMostTriesInOnePlace = 48;
    pending_.clear();
    bool is_heap = heap.kind == HeapKind::kThread;
    uint64_t lost_at = 0;
    int tries = 0;
    for (uint64_t address = first;;) {
      const Step step = TakeStep(heap, address);
      is_heap = is_heap || pending_.size() >= kChunksOfProof ||
                (step == Step::kAtEnd && pending_.size() >= 2);
      if (step == Step::kOn) {
        if (pending_.size() >= 2 * kKeptChunks) {
          Commit(kKeptChunks);
          first = pending_[0].address;
        }
        address = pending_.back().End();
        continue;
      }
      if (!is_heap) {
        guesses_resume_at_ = address;
        return false;
      }
      outcome_.has_arena = true;
      if (step == Step::kAtEnd && !pending_.empty()) break;
      // A heap that grows faster than it is walked gets no new tries for that.
      if (address > lost_at && ++places_lost_ < kMostPlacesLost) tries = 0;
      lost_at = std::max(lost_at, address);
      if (!target_.IsRunning() || ++tries > kMostTriesInOnePlace)
        return GiveUp(heap, first, lost_at);
      pending_.resize(pending_.size() - std::min(pending_.size(), size_t{1} << (1 + tries % 12)));
      window_.Forget();
      RefreshEnd(heap);
      while (!pending_.empty() && pending_.back().End() >= heap.end) pending_.pop_back();
      address = pending_.empty() ? first : pending_.back().End();
      if (address >= heap.end) return GiveUp(heap, first, lost_at);
    }
    Commit(pending_.size() - 1);
    index_.AddFree({pending_[0].address + chunk::kOverheadBytes, heap.end});
    index_.AddRange({heap.start, heap.end});
    position_ = std::max(position_, heap.end);
    return true;
  }

  // The rest of the heap is searched like any other memory, but is not taken for a heap again.
  bool GiveUp(const Heap& heap, uint64_t first_pending, uint64_t lost_at) {
    constexpr size_t kDoubtfulChunks = 2;
    outcome_.is_broken = true;
    if (pending_.size() > kDoubtfulChunks) {
      Commit(pending_.size() - kDoubtfulChunks);
      first_pending = pending_[0].address;
    }
    index_.AddRange({heap.start, first_pending + chunk::kOverheadBytes});
    position_ = std::max(position_, first_pending + chunk::kOverheadBytes);
    guesses_resume_at_ = std::max(heap.end, lost_at);
    return false;
  }

  void FindMainArena() {
    constexpr int64_t kMostDataBytes = 1 << 20;
    const TargetRegion* program = target_.RegionAt(target_.identity().entry_point);
    std::optional<uint64_t> end_of_bins;
    for (const TargetRegion& region : target_.regions()) {
      const bool may_have_malloc = region.name.find("/libc.so") != std::string::npos ||
                                   region.name.find("/libc-2.") != std::string::npos ||
                                   (program != nullptr && region.name == program->name);
      if (!end_of_bins && may_have_malloc && region.is_writable &&
          region.range.size() <= kMostDataBytes)
        end_of_bins = FindEndOfBins(target_, region.range);
    }
    if (end_of_bins) arenas_.push_back(*end_of_bins);
  }

  // A freed chunk in a fast bin still has the header of one in use. There can be millions.
  void ReleaseFastBins(uint64_t end_of_bins) {
    constexpr int kMostTries = 4;
    const uint64_t heads = end_of_bins - (2 * kBins + kWordsBetweenBins + kFastBins) * kWordBytes;
    for (uint64_t bin = 0; bin < kFastBins; ++bin) {
      const uint64_t size = chunk::kLeastBytes + bin * chunk::kAlignment;
      for (int tries = 1;
           !ReleaseList(target_.Read<uint64_t>(heads + bin * kWordBytes).value_or(0), size);
           ++tries) {
        cache_.clear();
        if (target_.IsRunning() && tries < kMostTries) continue;
        outcome_.lacks_free_chunks = true;
        break;
      }
    }
  }

  // Returns false if the list has changed under the walk, or is damaged.
  bool ReleaseList(uint64_t head, uint64_t size) {
    uint64_t address = head;
    for (uint64_t count = 0; address != 0; ++count) {
      const uint64_t block = address + chunk::kHeaderBytes;
      const bool is_chunk = (count != 0 || index_.ranges().Contains(block)) &&
                            (ReadCached(block - kWordBytes).value_or(0) & ~chunk::kFlags) == size;
      // A release without fast bins has other fields where their heads would be.
      if (!is_chunk) return count == 0 && page_reads_ <= MostPageReads();
      const std::optional<uint64_t> link = ReadCached(block);
      if (!link || count > total_bytes_ / size) return false;
      index_.Release({block, size - chunk::kOverheadBytes});
      // From glibc 2.32 on, a link is masked with its own address. In a heap at a low address both
      // readings can be plausible, and then the earlier links decide.
      const uint64_t unmasked = *link ^ block >> 12;
      if (MayBeLink(unmasked) != MayBeLink(*link)) are_links_masked_ = MayBeLink(unmasked);
      address = are_links_masked_ ? unmasked : *link;
    }
    return true;
  }

  bool MayBeLink(uint64_t address) const {
    return address == 0 || (address % chunk::kAlignment == 0 && index_.ranges().Contains(address));
  }

  // A list in a random order would take a system call for each chunk, so the reads have a limit.
  uint64_t MostPageReads() const { return 500'000 + total_bytes_ / kPieceBytes; }

  std::optional<uint64_t> ReadCached(uint64_t address) {
    constexpr size_t kCachedPages = 1024;
    if (address % kWordBytes != 0) return std::nullopt;
    cache_.resize(kCachedPages);
    CachedPage& page = cache_[address / kPieceBytes % cache_.size()];
    if (const uint64_t start = address & -kPieceBytes; page.address != start || start == 0) {
      page.address = 0;
      if (++page_reads_ > MostPageReads() ||
          !target_.Read(start, std::as_writable_bytes(std::span(page.words))))
        return std::nullopt;
      page.address = start;
    }
    return page.words[address % kPieceBytes / kWordBytes];
  }

  struct CachedPage {
    uint64_t address;
    std::array<uint64_t, kPieceBytes / kWordBytes> words;
  };

  static constexpr int kMostPlacesLost = 4096;

  const Target& target_;
  HeapIndex& index_;
  Window window_;
  const ShowProgress& show_progress_;
  WalkOutcome outcome_;
  uint64_t position_ = 0;  // All memory below it has been searched.
  uint64_t guesses_resume_at_ = 0;
  bool has_tried_main_heap_ = false;
  bool are_links_masked_ = true;
  int places_lost_ = 0;
  std::vector<Chunk> pending_;
  std::vector<uint64_t> arenas_;  // The ends of their bins.
  std::vector<CachedPage> cache_;
  uint64_t page_reads_ = 0;
  uint64_t total_bytes_ = 0;
  uint64_t done_bytes_ = 0;
  uint64_t shown_address_ = 0;
};

}  // namespace

WalkOutcome WalkHeap(const Target& target, HeapIndex& index, const VisitWords& visit,
                     const ShowProgress& show_progress) {
  return HeapWalker(target, index, visit, show_progress).Walk();
}

}  // namespace tfmon::inspect

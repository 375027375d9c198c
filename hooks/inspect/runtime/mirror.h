// Makes a target's memory readable through plain pointers, so that the code which reads a runtime
// inside the library serves a snapshot unchanged.
//
// Each of the target's ranges is reserved here at the same address, and a page is copied when it is
// first touched. A range that tfmon itself occupies, as always without address randomisation, is
// placed elsewhere, and the pointers to it are adjusted in each page that is copied.
#pragma once

#include <csignal>
#include <cstdint>
#include <unordered_set>
#include <vector>

#include "buffer/os/pages.h"
#include "hooks/inspect/target/target.h"

namespace tfmon::inspect {

// A pointer that leads nowhere ends the process, so a mirror belongs in a child.
class Mirror {
 public:
  // The process exits with this status if it touches what the target does not have.
  static constexpr int kUnreadableStatus = 3;

  // Only with 64 bits is there room for two programs, and can pointers be told from numbers.
  static bool CanMirror(const Target& target);
  explicit Mirror(const Target& target);
  ~Mirror();
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;

  // These convert between the target's addresses and this process's. The second gives 0 for an
  // address that is not the target's.
  uintptr_t ToLocal(uint64_t address) const;
  uint64_t ToTarget(uintptr_t address) const;
  bool Has(AddressRange range) const { return ReservationOf(range) != nullptr; }

  // Copies the pages now. Returns false if any of them cannot be read.
  bool Load(AddressRange range);
  // Gives back all copies. A page that is touched again is copied again.
  void Drop();
  // Whether a page has read as zeros because its file is missing.
  bool has_missed_file() const { return has_missed_file_; }

 private:
  struct Reservation {
    Range range;
    uintptr_t local = 0;
  };

  static void OnFault(int signal, siginfo_t* fault, void* context);
  const Reservation* ReservationOf(AddressRange range) const;
  bool LoadPage(uintptr_t page);

  const Target& target_;
  std::vector<Reservation> reservations_;  // In the order of their local addresses.
  std::vector<Reservation> displaced_;     // In the order of the target's.
  std::unordered_set<uintptr_t> loaded_pages_;
  bool has_missed_file_ = false;
};

}  // namespace tfmon::inspect

// The system calls behind a capture, made so that a full disk or a limit cannot harm the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace tfmon {

// Errors of tfmon's own, beside errno's. Captures store them.
inline constexpr int kWithinReserve = 10'000;
inline constexpr int kOutsideRoot = 10'001;
const char* DescribeError(int error);

// What the file's disk has free beyond the reserve: a tenth of it, or 256 MiB if that is less.
// It is negative inside the reserve, and INT64_MAX if the disk does not say.
int64_t RoomOnDisk(int file);
// How large a file may be without raising SIGXFSZ.
uint64_t FileSizeLimit();

// These give 0 or an error.
// Whether `bytes` may be added at `offset`, if `freed_bytes` will soon come back.
int CheckRoom(int file, uint64_t offset, uint64_t bytes, uint64_t freed_bytes = 0);
// Call it before mapping: a store to a hole on a full disk raises SIGBUS.
int ReserveDisk(int file, uint64_t offset, uint64_t bytes);
int WriteAt(int file, const void* data, size_t bytes, uint64_t offset);
// Reserves the disk under a mapping of a hole, without a descriptor.
int ReserveMapped(std::byte* start, size_t bytes);
// A reader sees the old file or the new one, never a part.
int ReplaceFile(const std::string& path, const std::function<int(int file)>& write);

// Private, and never through a symlink. Returns the descriptor, or -1 and sets errno.
int CreateExclusively(const std::string& path);

// These give null on failure.
// Zeroed pages for a capture that has no file yet. Shared where allowed, so that MapAgain works.
std::byte* MapCapturePages(size_t bytes);
std::byte* MapShared(int file, uint64_t offset, size_t bytes);
// A second view of shared pages. It may reach further into their file than the first.
std::byte* MapAgain(std::byte* start, size_t bytes);

// Replaces the pages at `to` in one step: no thread finds the address unmapped.
bool MoveOver(std::byte* from, std::byte* to, size_t bytes);

}  // namespace tfmon

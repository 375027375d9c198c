// CRC-32, sixteen bytes at a time: from tables, or by carry-less multiplication.
#include "buffer/format/checksum.h"

#include <array>
#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#include <wmmintrin.h>
#endif

#include "buffer/os/sync.h"

namespace tfmon {
namespace {

constexpr uint32_t kPolynomial = 0xEDB88320;
constexpr size_t kStep = 16;

// For each number of zero bytes that follow, what a byte adds to the remainder.
constexpr auto kRemainders = [] {
  std::array<std::array<uint32_t, 256>, kStep> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t remainder = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1) * kPolynomial;
      table[byte] = remainder;
    }
  }
  return tables;
}();

template <size_t kFollowing>
uint32_t RemainderOf(uint32_t word) {
  return kRemainders[kFollowing + 3][word & 0xFF] ^ kRemainders[kFollowing + 2][word >> 8 & 0xFF] ^
         kRemainders[kFollowing + 1][word >> 16 & 0xFF] ^ kRemainders[kFollowing][word >> 24];
}

#ifdef __x86_64__
// x to this power, modulo the polynomial, as a factor for bits in the checksum's reversed order.
constexpr int64_t FactorOf(int power) {
  uint32_t remainder = 0x80000000;
  for (; power != 0; --power) remainder = remainder >> 1 ^ (remainder & 1) * kPolynomial;
  return int64_t{remainder} << 1;
}

// A virtual machine takes microseconds to answer, so it is asked only once.
bool HasCarrylessMultiply() {
  enum Answer : uint8_t { kUnasked, kYes, kNo };
  static constinit Answer answer = kUnasked;
  if (Load(answer) == kUnasked) {
    unsigned unused = 0;
    unsigned features = 0;
    __get_cpuid(1, &unused, &unused, &features, &unused);
    Store(answer, (features & bit_PCLMUL) != 0 ? kYes : kNo);
  }
  return Load(answer) == kYes;
}

// Moves each step's bits on by one step and adds the next, which keeps the remainder. The tables
// then give that of the last sum.
[[gnu::target("pclmul")]] uint32_t FoldSteps(uint32_t remainder, const uint8_t* data,
                                             size_t steps) {
  constexpr int64_t kForFirstHalf = FactorOf(128 + 32);
  constexpr int64_t kForSecondHalf = FactorOf(128 - 32);
  const __m128i factors = _mm_set_epi64x(kForSecondHalf, kForFirstHalf);
  const auto* next = reinterpret_cast<const __m128i*>(data);
  __m128i sum = _mm_loadu_si128(next) ^ _mm_cvtsi32_si128(static_cast<int>(remainder));
  while (--steps != 0) {
    sum = _mm_clmulepi64_si128(sum, factors, 0x00) ^ _mm_clmulepi64_si128(sum, factors, 0x11) ^
          _mm_loadu_si128(++next);
  }
  return ~Checksum(~uint32_t{0}, &sum, sizeof sum);
}
#endif

}  // namespace

uint32_t Checksum(uint32_t so_far, const void* data, size_t bytes) {
  const auto* next = static_cast<const uint8_t*>(data);
  uint32_t remainder = ~so_far;
#ifdef __x86_64__
  if (constexpr size_t kLeastFoldedBytes = 4096;
      bytes >= kLeastFoldedBytes && HasCarrylessMultiply()) {
    remainder = FoldSteps(remainder, next, bytes / kStep);
    next += bytes - bytes % kStep;
    bytes %= kStep;
  }
#endif
  for (; bytes >= kStep; bytes -= kStep, next += kStep) {
    std::array<uint32_t, kStep / 4> words{};
    std::memcpy(words.data(), next, kStep);
    remainder = RemainderOf<0>(words[3]) ^ RemainderOf<4>(words[2]) ^ RemainderOf<8>(words[1]) ^
                RemainderOf<12>(words[0] ^ remainder);
  }
  for (; bytes != 0; --bytes)
    remainder = remainder >> 8 ^ kRemainders[0][(remainder ^ *next++) & 0xFF];
  return ~remainder;
}

}  // namespace tfmon

// Finds a cgroup's limit in folders laid out as the kernel's are.
#include "shim/rss/memory_limits.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace tfmon {
namespace {

TEST(MemoryLimits, TheLowestOnThePathHolds) {
  const std::filesystem::path root = testing::TempDir() + "cgroups" + std::to_string(getpid());
  const auto write = [&](const char* file, const char* text) {
    std::filesystem::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text << '\n';
  };
  write("a/b/memory.max", "max");
  write("a/memory.max", "5000");
  write("memory/x/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(CgroupLimitOf("0::/a/b\n", root), 5000);
  EXPECT_EQ(CgroupLimitOf("5:cpu:/a\n4:memory:/x\n0::/\n", root), 0);
  // In a container, the group's own files are at the top.
  write("memory/memory.limit_in_bytes", "7000");
  EXPECT_EQ(CgroupLimitOf("4:memory:/docker/1234\n", root), 7000);
  EXPECT_EQ(CgroupLimitOf("", root), 0);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace tfmon

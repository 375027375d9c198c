// tfmon's list of loaded objects, beside the loader's own answers.
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <gtest/gtest.h>

#include <array>
#include <string>
#include <vector>

#include "hooks/elf/object_table.h"

namespace tfmon {
namespace {

constinit ObjectTable g_table{};
std::vector<std::string> g_visited;

void Visit(const LoadedObject& object, LoadedObjects /*readable*/) {
  g_visited.emplace_back(object.FileName());
}

size_t ReadableCount(const void* running_code) {
  size_t count = 0;
  g_table.WithReadable(running_code, [&](LoadedObjects objects, bool) { count = objects.size(); });
  return count;
}

TEST(LoadedObjectTest, FindsWhatDlsymFinds) {
  const std::vector<LoadedObject> objects = ListObjectsAtStart();
  ASSERT_TRUE(objects.front().IsProgram());
  const LoadedObject* libc = ObjectAt(objects, gnu_get_libc_version());
  ASSERT_NE(libc, nullptr);
  EXPECT_EQ(libc->AddressOf("getppid"), dlsym(RTLD_DEFAULT, "getppid"));
  EXPECT_EQ(libc->AddressOf("no_such_function"), nullptr);
}

TEST(ObjectTableTest, FollowsALibraryInAndOut) {
  const std::vector<LoadedObject> at_start = ListObjectsAtStart();
  g_table.AddAtStart(at_start, Visit);
  ASSERT_EQ(g_visited.size(), at_start.size());
  EXPECT_FALSE(g_table.AddAtInit(&g_table, Visit));

  void* library = dlopen("libBrokenLocale.so.1", RTLD_NOW);
  ASSERT_NE(library, nullptr);
  link_map* map = nullptr;
  ASSERT_EQ(dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)), 0);
  g_visited.clear();
  EXPECT_TRUE(g_table.AddAtInit(map->l_ld, Visit));
  EXPECT_TRUE(g_table.TryAdd(std::array<const link_map*, 2>{map, nullptr}, Visit));
  EXPECT_EQ(g_visited, std::vector<std::string>{"libBrokenLocale.so.1"});
  EXPECT_EQ(ReadableCount(nullptr), at_start.size() + 1);

  g_table.BeforeDlclose();
  EXPECT_EQ(ReadableCount(nullptr), 0U);
  EXPECT_EQ(ReadableCount(&g_table), 1U);
  ASSERT_EQ(dlclose(library), 0);
  const uint32_t unloads = g_table.unload_count();
  EXPECT_EQ(g_table.AfterDlclose().size(), 1U);
  EXPECT_NE(g_table.unload_count(), unloads) << "the unwinder would keep that library's rules";
  EXPECT_EQ(ReadableCount(nullptr), at_start.size());
}

}  // namespace
}  // namespace tfmon

// A recorder of the test's own. Addresses are made up, since it never touches a block.
#pragma once

#include <gtest/gtest.h>

#include <memory>

#include "buffer/record/thread_recorder.h"
#include "report/read/read_facts.h"

namespace tfmon {

class RecorderTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(recorder_.Open(5)); }
  void TearDown() override { recorder_.Close(); }

  report::Facts Read() {
    report::Snapshot snapshot(recorder_.storage, nullptr);
    return *report::ReadFacts(snapshot, false);
  }

  OwnerId Op(int node) {
    return recorder_.catalog.FindOwner({.model = recorder_.catalog.ModelOfHooks(),
                                        .subgraph = 0,
                                        .node = node,
                                        .name = recorder_.catalog.Intern("OP")});
  }

  static void* Address(size_t index) { return reinterpret_cast<void*>((64 << 20) + index * 8192); }

  std::unique_ptr<Recorder> owner_ = std::make_unique<Recorder>();
  Recorder& recorder_ = *owner_;
};

}  // namespace tfmon

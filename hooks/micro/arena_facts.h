// Keeps what is known of TFLite Micro in a capture. One thread at a time may call these.
#pragma once

#include <string_view>

#include "buffer/record/catalog.h"
#include "hooks/micro/arena_reader.h"

namespace tfmon::micro {

// `path` is that of the program or the library which holds Micro.
void RecordRuntime(Catalog& catalog, std::string_view path);

// For ReadArena.
StoreBlob BlobsOf(Catalog& catalog);

// The arena takes the place of an earlier one of the same model, so that a program which loads
// again and again stays bounded. `tables` are those of the catalog.
void RecordArena(Catalog& catalog, const Tables& tables, const MicroArena& read);

}  // namespace tfmon::micro

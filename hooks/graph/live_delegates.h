// Counts the delegates that the program has applied and not yet deleted.
#pragma once

namespace tfmon {

// `delegate` is a TfLiteDelegate that is being applied. The thread must be inside tfmon.
void NoteDelegate(const void* delegate);

}  // namespace tfmon

// How size_t is spelt in the symbols of operator new and delete.
#pragma once

#if __SIZEOF_SIZE_T__ == 8
#define TFMON_SIZE "m"
#else
#define TFMON_SIZE "j"
#endif

/* What the native hosts share. Each is built as it is, or with a snippet in front of it: LOADS is
 * then defined, and the host calls the snippet. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
  if (!(condition)) fprintf(stderr, "failed: %s\n", #condition), exit(1)

static void FillInput(void* data, size_t bytes) {
  for (size_t i = 0; i < bytes / sizeof(float); ++i) ((float*)data)[i] = (float)(i % 251) / 251;
}

static long StatusField(const char* name) {
  char line[256];
  long value = -1;
  FILE* status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) {
    if (strncmp(line, name, strlen(name)) == 0) value = atol(line + strlen(name));
  }
  fclose(status);
  return value;
}

/* Those of the model and its cache. How many pages of a library are mapped depends on the page
 * cache, which other processes share. */
static long ResidentFileBytes(void) {
  char line[8192];
  long total = 0;
  long kilobytes = 0;
  int is_counted = 0;
  FILE* smaps = fopen("/proc/self/smaps", "r");
  while (fgets(line, sizeof line, smaps)) {
    if (line[strcspn(line, "-:")] == '-')
      is_counted =
          strstr(line, ".tflite") || strstr(line, ".xnnpack_cache") || strstr(line, "-weights\n");
    if (is_counted && sscanf(line, "Rss: %ld", &kilobytes) == 1) total += kilobytes;
    if (is_counted && sscanf(line, "Anonymous: %ld", &kilobytes) == 1) total -= kilobytes;
  }
  fclose(smaps);
  return total * 1024;
}

/* The same object as host.py prints. */
static void PrintResult(const void* output, size_t bytes) {
  uint32_t hash = 0;
  for (size_t i = 0; i < bytes; ++i) hash = hash * 31 + ((const unsigned char*)output)[i];
  printf("{\"outputs\": [%u], \"threads\": %ld, \"rss\": %ld, \"anonymous\": %ld}\n", hash,
         StatusField("Threads:"), StatusField("RssAnon:") * 1024 + ResidentFileBytes(),
         StatusField("RssAnon:") * 1024);
}

/* A host that imports one function of C++ passes for a program in that language. */
#ifdef CPP_FUNCTION
void CppFunction(void) __asm__(CPP_FUNCTION);
void CallCppFunction(void) { CppFunction(); }
#endif

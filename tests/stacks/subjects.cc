#include "tests/stacks/subjects.h"

#include <alloca.h>
#include <unistd.h>

// Each adds to its callee's result, so that no call is a tail call.
#define SUBJECT extern "C" [[gnu::noipa, gnu::visibility("default")]] long

SUBJECT subject_inner(int descriptor) {
  char bytes[200];
  return read(descriptor, bytes, 1) + 1;
}

SUBJECT subject_middle(int descriptor) { return subject_inner(descriptor) + 1; }

SUBJECT subject_with_alloca(int descriptor, int size) {
  auto* bytes = static_cast<volatile char*>(alloca(size));
  bytes[0] = 1;
  return subject_middle(descriptor) + bytes[0];
}

SUBJECT subject_outer(int descriptor) { return subject_with_alloca(descriptor, 5000) + 1; }

SUBJECT subject_with_alloca_on_top(int descriptor, int size) { return read(descriptor, alloca(size), 1) + 1; }

SUBJECT subject_with_large_frame(int descriptor) {
  char bytes[100'000];
  return read(descriptor, bytes, 1) + 1;
}

SUBJECT subject_with_switch(int descriptor, int choice) {
  char byte = 0;
  switch (choice) {
    case 0:
      return getpid() + 1;
    case 1:
      return getppid() + 2;
    case 2:
      return getuid() + 3;
    case 3:
      return read(descriptor, &byte, 1) + 4;
    case 4:
      return getgid() + 5;
    case 5:
      return geteuid() + 6;
    default:
      return 0;
  }
}

SUBJECT subject_recursive(int descriptor, int depth) {
  const volatile long result =
      depth == 0 ? subject_inner(descriptor) : subject_recursive(descriptor, depth - 1);
  return result;
}

SUBJECT subject_spinning(const std::atomic<bool>& stop) {
  long turns = 0;
  while (!stop.load(std::memory_order_relaxed)) ++turns;
  return turns;
}

SUBJECT subject_spinner(const std::atomic<bool>& stop) { return subject_spinning(stop) + 1; }

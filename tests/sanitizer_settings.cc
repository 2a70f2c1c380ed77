// Linked into every sanitized program, since a keeper is started with no variables to hold them.

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
extern "C" {

// Debian's libraries are not instrumented, so they do not keep containers' annotations up. Timed
// release of memory reads the clock inside malloc, which libfaketime does not survive.
const char* __asan_default_options() {
  return "detect_container_overflow=0:allocator_release_to_os_interval_ms=-1";
}

const char* __tsan_default_options() { return "allocator_release_to_os_interval_ms=-1"; }

const char* __ubsan_default_options() { return "print_stacktrace=1"; }
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)

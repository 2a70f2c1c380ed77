// The static libraries call three functions that glibc 2.34 lacks. The linker's --wrap sends those
// calls here.
#include <dlfcn.h>
#include <link.h>
#include <sys/random.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <span>

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage)
extern "C" {

void __wrap_arc4random_buf(void* buffer, size_t size) {
  for (size_t filled = 0; filled < size;) {
    const ssize_t count = getrandom(static_cast<char*>(buffer) + filled, size - filled, 0);
    if (count < 0 && errno != EINTR) std::abort();
    if (count > 0) filled += count;
  }
}

uint32_t __wrap_arc4random() {
  uint32_t number = 0;
  __wrap_arc4random_buf(&number, sizeof number);
  return number;
}

// The unwinder wants only the table of frames of the object that holds the address.
int __wrap__dl_find_object(void* address, dl_find_object* result) {
  *result = {.dlfo_map_start = address};
  const auto search = [](dl_phdr_info* object, size_t, void* data) {
    auto& found = *static_cast<dl_find_object*>(data);
    const uintptr_t offset = reinterpret_cast<uintptr_t>(found.dlfo_map_start) - object->dlpi_addr;
    bool holds = false;
    found.dlfo_eh_frame = nullptr;
    for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      holds = holds || (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz);
      if (segment.p_type != PT_GNU_EH_FRAME) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      found.dlfo_eh_frame = reinterpret_cast<void*>(object->dlpi_addr + segment.p_vaddr);
    }
    return holds ? 1 : 0;
  };
  return dl_iterate_phdr(search, result) != 0 ? 0 : -1;
}
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)

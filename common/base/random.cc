#include "common/base/random.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "absl/strings/escaping.h"

namespace muster {

std::string RandomHex(size_t bytes) {
  std::string random(bytes, '\0');
  if (getentropy(random.data(), random.size()) != 0) {
    std::perror("muster: the kernel gives no random bytes");
    std::abort();
  }
  return absl::BytesToHexString(random);
}

}  // namespace muster

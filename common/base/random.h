#pragma once

#include <cstddef>
#include <string>

namespace muster {

// That many bytes from the kernel, in hex. Fit for secrets.
std::string RandomHex(size_t bytes);

}  // namespace muster

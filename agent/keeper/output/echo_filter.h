// Keeps a rank's lines from being logged twice. With `torchrun ... | tee log`, the keeper logs each
// rank's output and also sends it down the launcher's pipe, and tee then writes it to the host's
// log.
#pragma once

#include <map>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace muster {

class EchoFilter {
 public:
  // These bytes are in a log already, and are about to go into the pipe of that name.
  void Expect(const std::string& pipe, absl::string_view data, absl::Time now);

  // Returns `data` without what was expected. A pipeline may leave lines out or add some, but a
  // line that it has changed counts as new.
  std::string Remove(absl::string_view data, absl::Time now);

  bool empty() const { return expected_.empty(); }

 private:
  struct Expected {
    absl::string_view rest() const { return absl::string_view(bytes).substr(seen); }
    // Returns how many leading bytes of `data` are an echo, and stops expecting those.
    size_t Take(absl::string_view data);

    std::string bytes;
    size_t seen = 0;
    absl::Time last_use;
  };

  std::map<std::string, Expected> expected_;
};

}  // namespace muster

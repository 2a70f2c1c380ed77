// The end of what one process wrote, kept as evidence of why it failed.
#pragma once

#include <deque>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace muster {

class Tail {
 public:
  // The two streams' pipes are read in no set order, so output waits for a traceback to end.
  void AddOutput(absl::string_view data, absl::Time now);
  void AddErrors(absl::string_view data, absl::Time now);

  // Returns a few KiB of what came within a minute of the last write, condensed.
  std::string Text() const;
  bool HasTraceback() const;
  bool empty() const { return pieces_.empty(); }
  absl::Duration QuietFor(absl::Time now) const;

 private:
  struct Piece {
    absl::Time start;
    std::string data;
  };

  void Append(absl::string_view data, absl::Time now);
  void ReleaseHeld(absl::Time now);
  std::string Raw() const;

  std::deque<Piece> pieces_;
  size_t size_ = 0;
  absl::Time last_write_;
  std::string held_;
  absl::Time hold_until_ = absl::InfinitePast();
};

// Whether the output has a traceback, and does not stop in the middle of one.
bool HoldsWholeTraceback(absl::string_view output);

// Drops the bulk that a crash prints after its message, so that the message is within the last few
// KiB: C++ frames, other threads' stacks, and a progress bar's earlier states.
std::string Condense(absl::string_view output);

}  // namespace muster

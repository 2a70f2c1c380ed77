// A folder of the job's user, for PyTorch's error files and its flight recorder's dumps.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "common/os/environment.h"
#include "common/os/fd.h"

namespace muster {

// The user can put anything there, so no link is followed and only that user's own files are read.
// Any thread may use it, and all but AddVariables may block.
class DumpFolder {
 public:
  // Returns null if it cannot be made. The job then does without.
  static std::shared_ptr<const DumpFolder> Make(const std::string& prefix,
                                                const v1::Account& account);

  // Adds the variables that point PyTorch here to `own`, except those that either set already has.
  void AddVariables(uint32_t rank, const Environment& shared, Environment& own) const;

  // Returns the traceback that the rank recorded, condensed, or "".
  std::string ReadError(uint32_t rank) const;

  // Removes the folder, unless it holds dumps. Returns false if it was kept for them.
  bool RemoveIfUnused() const;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
  Fd folder_;
  uid_t owner_ = 0;
};

}  // namespace muster

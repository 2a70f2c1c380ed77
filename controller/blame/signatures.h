// What known error messages, and the NVIDIA driver's Xids, mean.
#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"

#include "proto/job.pb.h"

namespace muster {

enum class Role {
  // The rank failed by itself.
  kCause,
  // It may have, or a peer may have failed first.
  kEither,
  // A peer has gone, or never came.
  kSymptom,
};

inline constexpr char kHostMemoryAdvice[] =
    "Use fewer data-loader workers, or load less at once; or give the job more memory.";

struct Signature {
  // In lower case. Parts between `*` must all be there.
  const char* fragment;
  Role role;
  v1::Cause::Kind kind;
  // Follows "rank 5 on sub1".
  const char* what;
  const char* advice;
  // Set where the message alone does not settle the kind.
  const char* doubt = "";
};

// The first that matches, or null.
const Signature* FindSignature(absl::string_view text);

// "" where the host's own words must do.
const char* AdviceOnPreparation(absl::string_view said);

struct Xid {
  uint32_t code;
  // HARDWARE, or GPU_ERROR for one that the code usually causes.
  v1::Cause::Kind kind;
  const char* meaning;
  const char* advice;
  // The GPU is of no use until someone has seen to it.
  bool needs_reset = false;
  const char* doubt = "";
};

// Null for one that explains no failure, such as the clean-up that Muster's own SIGKILL causes.
const Xid* FindXid(uint32_t code);

}  // namespace muster

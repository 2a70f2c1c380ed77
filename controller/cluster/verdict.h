// Turns failures into causes, and weighs one against another.
#pragma once

#include <cstdint>
#include <string>

#include "absl/time/time.h"

#include "proto/job.pb.h"
#include "proto/report.pb.h"

namespace muster {

inline constexpr int kTimeoutExitCode = 124;
inline constexpr int kHostExitCode = 125;
inline constexpr int kCancelExitCode = 130;

struct Verdict {
  // How well a failure explains the end of an attempt. A greater weight replaces a lesser.
  enum class Weight {
    kNone,
    // A rank complained of a peer. The first to exit is often such a victim.
    kSymptom,
    kRankFailure,
    // Only something outside the job sends a rank SIGKILL, so no peer's failure led to it.
    kRankKilled,
    // No rank's failure comes into it.
    kFinal,
  };

  v1::Cause cause;
  int exit_code = 0;
  Weight weight = Weight::kNone;
  // Of a rank's failure, by its host's clock.
  absl::Time time = absl::InfinitePast();

  // Whether this, which the controller has just heard of, explains more than what it had.
  bool Outweighs(const Verdict& earlier) const;
};

// Whether the rank ended badly, and not because Muster was stopping it.
bool HasFailed(const v1::RankReport& rank);

Verdict JudgeRank(const v1::RankReport& rank, const std::string& host);
Verdict JudgeFault(const v1::Fault& fault, const std::string& host);
Verdict FinalVerdict(v1::Cause::Kind kind, const std::string& message,
                     const std::string& host = "");

}  // namespace muster

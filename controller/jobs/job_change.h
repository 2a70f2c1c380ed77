// What is to be stored of a job that has changed. Each attempt has a row of its own, so the cost of
// a change does not grow with the attempts that came before.
#pragma once

#include <map>

#include "proto/records.pb.h"

namespace muster {

struct JobChange {
  // Copies the job, and its attempts from that index on. `whole` is left as it was.
  static JobChange Of(v1::JobRecord& whole, int first_attempt) {
    google::protobuf::RepeatedPtrField<v1::AttemptRecord> attempts;
    attempts.Swap(whole.mutable_attempts());
    JobChange change{.job = whole, .attempt_count = attempts.size()};
    for (int i = first_attempt; i < attempts.size(); ++i) change.attempts[i] = attempts[i];
    attempts.Swap(whole.mutable_attempts());
    return change;
  }

  // Makes this change stand for a later one as well.
  void Append(JobChange later) {
    later.attempts.merge(attempts);
    *this = std::move(later);
  }

  // It has no attempts.
  v1::JobRecord job;
  int attempt_count = 0;
  // Those that have changed, by index.
  std::map<int, v1::AttemptRecord> attempts;
};

}  // namespace muster

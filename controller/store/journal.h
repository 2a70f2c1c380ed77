// Runs the database on a thread of its own, so that the control loop never waits for the disk.
// Changes that come during one commit are grouped into the next.
#pragma once

#include <functional>
#include <vector>

#include "absl/status/statusor.h"

#include "common/event_loop.h"
#include "controller/cluster/effects.h"
#include "controller/store/database.h"

namespace muster {

// Use it only on the control loop, where its callbacks run too. It must not be destroyed.
class Journal {
 public:
  struct Waiter {
    // These changes and all before them are on disk.
    std::function<void()> on_stored;
    // Optional. The disk has refused them; the journal goes on trying.
    std::function<void(const absl::Status&)> on_trouble;
  };
  using Jobs = absl::StatusOr<std::vector<v1::JobRecord>>;

  Journal(EventLoop& control_loop, Database database);

  void Commit(Changes changes, Waiter waiter);
  void Query(std::function<Jobs(Database&)> query, std::function<void(const Jobs&)> then);

  // Why the last commit failed, if it did.
  const absl::Status& trouble() const { return trouble_; }

 private:
  struct Group {
    Changes changes;
    std::vector<Waiter> waiters;

    void Append(Group later);
  };

  void WriteNext();
  void OnWritten(const absl::Status& status);

  EventLoop& control_loop_;
  EventLoop disk_loop_;
  Database database_;
  // While `busy_`, the disk's thread reads the changes in `writing_`.
  Group writing_;
  Group next_;
  bool busy_ = false;
  absl::Status trouble_;
  Event retry_;
};

}  // namespace muster

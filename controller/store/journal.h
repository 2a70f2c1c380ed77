// Runs the database on a thread of its own, so that the control loop never waits for the disk.
// Changes that come during one commit are grouped into the next.
#pragma once

#include <functional>
#include <vector>

#include "absl/status/statusor.h"

#include "common/os/event_loop.h"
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
  // Runs `query` on the disk's thread, and gives `then` what it returns.
  template <typename Function, typename Then>
  void Query(Function query, Then then) {
    disk_loop_.Post([this, query = std::move(query), then = std::move(then)]() mutable {
      control_loop_.Post([then = std::move(then), result = query(database_)] { then(result); });
    });
  }

  // `listener` gets the error when commits start to fail, and OK when they work again.
  void OnTrouble(std::function<void(const absl::Status&)> listener) {
    trouble_listener_ = std::move(listener);
  }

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
  std::function<void(const absl::Status&)> trouble_listener_;
  Event retry_;
};

}  // namespace muster

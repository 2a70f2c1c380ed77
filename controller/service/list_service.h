// Lists jobs a page at a time, so that a long history or queue costs the controller little memory
// and holds up nothing else.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "controller/service/coordinator.h"
#include "controller/service/gate.h"

namespace muster {

class ListService {
 public:
  ListService(const Gate& gate, EventLoop& loop, Coordinator& coordinator);

 private:
  using Call = rpc::Stream<v1::ListJobsRequest, v1::JobList>;

  // What a page token stands for.
  struct Cursor {
    uint64_t after_id = 0;
    // Ended jobs before this one are left out.
    uint64_t first_ended_id = 0;
  };

  struct Listing {
    Caller caller;
    Call call;
    size_t page_size = 0;
    // The client did not ask for pages, so they are gathered into one reply.
    bool whole = false;
    bool closed = false;
    Cursor cursor;
    v1::JobList reply;
  };
  using ListingPtr = std::shared_ptr<Listing>;

  void List(const Caller& caller, const Call& call, const v1::ListJobsRequest& request);
  uint64_t FirstOfLatestEnded(std::vector<uint64_t> stored_ids, size_t limit) const;
  void ReadPage(const ListingPtr& listing);
  // Adds the live jobs to a page of stored ones, and moves the cursor on. Returns the page, and
  // whether another may follow.
  std::pair<std::vector<v1::JobStatus>, bool> Merge(std::vector<v1::JobStatus> stored,
                                                    Listing& listing) const;
  void OnPage(const ListingPtr& listing, std::vector<v1::JobStatus> stored);
  void EndTurn(const ListingPtr& listing);

  Coordinator& coordinator_;
  // Whole lists that are longer than a page. Only the first is being gathered.
  std::deque<ListingPtr> long_lists_;
};

}  // namespace muster

#include "controller/service/upload_service.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>
#include <vector>

#include "common/base/status.h"
#include "common/job/job_spec.h"
#include "common/os/files.h"

namespace muster {
namespace {

// Small, since every host of a job may have one on its way.
constexpr size_t kPieceBytes = size_t{128} << 10;
// An archive of what does not compress is a little larger than its files.
constexpr uint64_t kMaxArchiveBytes = kMaxUploadBytes + (kMaxUploadBytes / 16);
// How long one is kept that no job names, as when a submit was interrupted.
constexpr absl::Duration kUnusedFor = absl::Hours(1);

bool IsStale(const std::string& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 &&
         absl::Now() - absl::TimeFromTimespec(info.st_mtim) > kUnusedFor;
}

}  // namespace

UploadService::UploadService(const Gate& gate, EventLoop& control_loop, Coordinator& coordinator,
                             std::string folder)
    : coordinator_(coordinator),
      folder_(std::move(folder)),
      next_removal_(control_loop, [this] { RemoveUnused(); }) {
  gate.Route(rpc::kPutUpload, Caller::USER, loop_,
             [this](const Caller& caller, const auto& call, const v1::PutUploadRequest& request) {
               const absl::Status stored = Put(caller, request);
               stored.ok() ? call.Reply(v1::PutUploadReply()) : call.Finish(stored);
             });
  gate.Route(rpc::kFetchUpload, Caller::HOST, loop_,
             [this, &control_loop](const Caller& caller, const FetchCall& call,
                                   const v1::FetchUploadRequest& request) {
               control_loop.Post([=, this] { Fetch(caller, call, request); });
             });
  coordinator.AddJobListener([this](const v1::JobRecord& job) {
    // The jobs of `ctl check` share one, in turn.
    if (!HasEnded(job.state()) || !job.spec().has_upload() || job.spec().unlisted()) return;
    if (spent_.empty()) next_removal_.After(absl::Seconds(1));
    spent_.insert(PathOf(job.user(), job.spec().upload().id()));
  });
  loop_.RunInBackground();
  RemoveUnused();
}

std::string UploadService::PathOf(const std::string& user, const std::string& id) const {
  return absl::StrCat(folder_, "/", id, "-", user);
}

absl::Status UploadService::Put(const Caller& caller, const v1::PutUploadRequest& request) const {
  RETURN_IF_ERROR(CheckUploadId(request.id()));
  if (request.offset() > kMaxArchiveBytes - request.data().size()) {
    return Invalid("the upload is larger than the limit of 1 GiB");
  }
  const std::string path = PathOf(caller.name(), request.id());
  RETURN_IF_ERROR(MakeFolder(folder_));
  ASSIGN_OR_RETURN(const Fd file, Open(path, O_WRONLY | O_CREAT));
  if (request.offset() > FileSize(file.get()).value_or(0)) {
    return absl::DataLossError("the controller has lost the start of the upload; submit again");
  }
  lseek(file.get(), static_cast<off_t>(request.offset()), SEEK_SET);
  absl::Status stored = WriteAll(file.get(), request.data());
  if (request.last()) {
    for (const std::string& part : {path, folder_, ParentFolder(folder_)}) {
      stored.Update(SyncPath(part));
    }
  }
  if (!stored.ok()) unlink(path.c_str());
  return Annotate(stored, "the controller cannot store the upload");
}

void UploadService::Send(const FetchCall& call, const std::shared_ptr<Fd>& file, uint64_t offset) {
  absl::StatusOr<std::string> data = ReadAt(file->get(), offset, kPieceBytes);
  if (!data.ok() || data->empty()) {
    call.Finish(data.status());
    return;
  }
  v1::UploadPiece piece;
  piece.set_data(*std::move(data));
  call.Write(piece);
  call.WhenSent([=, next = offset + piece.data().size()] { Send(call, file, next); });
}

void UploadService::Fetch(const Caller& caller, const FetchCall& call,
                          const v1::FetchUploadRequest& request) {
  const auto part = coordinator_.cluster().PartOf(caller.name(), request.attempt_id());
  const std::string path = part ? PathOf(part->job->user(), part->job->spec().upload().id()) : "";
  loop_.Post([call, path, offset = request.offset()] {
    if (path.empty()) {
      call.Finish(absl::PermissionDeniedError("this host has no part in that attempt"));
    } else if (absl::StatusOr<Fd> file = Open(path, O_RDONLY); file.ok()) {
      Send(call, std::make_shared<Fd>(*std::move(file)), offset);
    } else {
      call.Finish(Annotate(file.status(), "the controller lacks it, so submit the job again"));
    }
  });
}

void UploadService::RemoveUnused() {
  next_removal_.After(kUnusedFor / 4);
  std::set<std::string> used;
  for (const auto& [id, job] : coordinator_.cluster().jobs()) {
    const v1::JobSpec& spec = job.record().spec();
    if (!job.ended() && spec.has_upload()) {
      used.insert(PathOf(job.record().user(), spec.upload().id()));
    }
  }
  loop_.Post([this, used = std::move(used), spent = std::exchange(spent_, {})] {
    for (const std::string& name : ListFolder(folder_).value_or(std::vector<std::string>())) {
      const std::string path = absl::StrCat(folder_, "/", name);
      if (!used.contains(path) && (spent.contains(path) || IsStale(path))) unlink(path.c_str());
    }
  });
}

}  // namespace muster

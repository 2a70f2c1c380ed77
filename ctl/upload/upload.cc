#include "ctl/upload/upload.h"

#include <filesystem>

#include "absl/time/clock.h"

#include "common/archive/archive_writer.h"
#include "common/base/checksum.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/os/account.h"
#include "common/os/files.h"
#include "ctl/upload/snapshot.h"
#include "ctl/view/terminal.h"

namespace muster {
namespace {

constexpr size_t kPieceBytes = size_t{2} << 20;

// A relative link that leaves the folder works here, but not from where the hosts unpack it.
bool MayDangleOnHosts(const std::string& name, const SourceFile& link) {
  const std::filesystem::path target =
      (std::filesystem::path(name).parent_path() / link.link_target).lexically_normal();
  return !PathExists(link.path) || (!target.empty() && *target.begin() == "..");
}

void WarnAbout(const char* what, const std::vector<std::string>& names) {
  if (!names.empty()) Warn(absl::StrCat("upload: ", what, ": ", Printable(ListSome(names))));
}

absl::Status Send(Client& client, const Snapshot& snapshot, v1::Upload& upload) {
  v1::PutUploadRequest piece;
  piece.set_id(upload.id());
  const auto put = [&] {
    piece.set_offset(upload.bytes());
    RETURN_IF_ERROR(client.Call(rpc::kPutUpload, piece).status());
    upload.set_bytes(upload.bytes() + piece.data().size());
    upload.set_crc32(ExtendCrc32(upload.crc32(), piece.data()));
    piece.clear_data();
    return absl::OkStatus();
  };
  ArchiveWriter writer(ArchiveWriter::Compression::kZstd, [&](absl::string_view data) {
    absl::StrAppend(piece.mutable_data(), data);
    return piece.data().size() < kPieceBytes ? absl::OkStatus() : put();
  });
  ProgressLine progress;
  uint64_t done = 0;
  std::vector<std::string> vanished = snapshot.vanished;
  std::vector<std::string> dangling;
  for (const std::string& name : snapshot.names) {
    const absl::StatusOr<SourceFile> file =
        OpenSourceFile(absl::StrCat(upload.source(), "/", name));
    if (absl::IsNotFound(file.status())) {
      vanished.push_back(name);
      continue;
    }
    RETURN_IF_ERROR(file.status());
    if (S_ISLNK(file->info.st_mode) && MayDangleOnHosts(name, *file)) dangling.push_back(name);
    RETURN_IF_ERROR(writer.Add(name, *file, [&](size_t bytes) {
      progress.Show(ProgressBar("uploading", done += bytes, snapshot.bytes));
    }));
  }
  if (HasVanished(upload.source())) return Refused(upload.source(), " vanished as it was read");
  for (const std::string& warning : snapshot.warnings) Warn(warning);
  WarnAbout("left out what vanished as the folder was read", vanished);
  WarnAbout("these links may lead nowhere on the hosts", dangling);
  RETURN_IF_ERROR(writer.Finish());
  piece.set_last(true);
  return put();
}

}  // namespace

void PlanUpload(const std::string& parent, v1::JobSpec& spec) {
  v1::Upload& upload = *spec.mutable_upload();
  upload.set_id(RandomHex(16));
  upload.set_source(AbsolutePath(ExpandHome(spec.workdir(), HomeFolder())));
  spec.set_workdir(absl::StrCat(
      parent, "/", FileNameOf(spec.name()), "-",
      absl::FormatTime("%Y%m%d-%H%M%S", absl::Now(), absl::LocalTimeZone()), "-", RandomHex(3)));
}

absl::Status SendUpload(Client& client, const std::string& script, v1::JobSpec& spec) {
  if (!spec.has_upload()) return absl::OkStatus();
  // Ask first whether the controller would refuse the job, to save a slow upload.
  RETURN_IF_ERROR(client.Call(rpc::kPreview, spec).status());
  const std::string earlier_uploads = ParentFolder(ExpandHome(spec.workdir(), HomeFolder()));
  const absl::StatusOr<Snapshot> snapshot =
      ListSnapshot(spec.upload().source(), earlier_uploads, script);
  RETURN_IF_ERROR(Annotate(snapshot.status(), "upload"));
  RETURN_IF_ERROR(Annotate(Send(client, *snapshot, *spec.mutable_upload()), "upload"));
  Say("uploaded ", FormatSize(snapshot->bytes), ", to run in ", Printable(spec.workdir()));
  return absl::OkStatus();
}

}  // namespace muster

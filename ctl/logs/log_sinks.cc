#include "ctl/logs/log_sinks.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/os/fd.h"
#include "ctl/view/terminal.h"

namespace muster {
namespace {

void Format(LineFormatter& formatter, const v1::LogChunk& chunk, uint64_t lost, std::string& out) {
  if (lost > 0) formatter.MarkGap(lost, chunk.unix_nanos(), out);
  if (chunk.cut_short()) formatter.MarkGap(std::nullopt, chunk.unix_nanos(), out);
  formatter.Add(chunk, out);
  if (chunk.stream() == v1::LogChunk::END) formatter.Finish(out);
}

void KeepLastLines(std::string& text, uint64_t lines) {
  size_t start = text.size();
  for (; lines > 0 && start > 0; --lines) {
    start = start == 1 ? 0 : text.rfind('\n', start - 2) + 1;
  }
  text.erase(0, start);
}

}  // namespace

ScreenSink::ScreenSink(LineOptions options, std::optional<uint64_t> last_lines, bool shows_services)
    : options_(std::move(options)), last_lines_(last_lines), shows_services_(shows_services) {
  options_.terminal = isatty(STDOUT_FILENO) != 0;
}

absl::Status ScreenSink::SetSources(const std::vector<LogSource>& sources) {
  const Painter paint(STDOUT_FILENO);
  const bool several_ranks =
      std::ranges::count_if(sources, [](const LogSource& source) { return source.id >= 0; }) > 1;
  for (const LogSource& source : sources) {
    std::string label;
    if (!source.service.empty()) {
      if (!shows_services_) continue;
      const std::string name = absl::StrCat("[", source.service, " on ", source.host, "]");
      if (sources.size() > 1) label = paint(Style::kCyan, name) + " ";
    } else if (source.id < 0) {
      label = paint(Style::kDim, absl::StrCat("[", source.host, "]")) + " ";
    } else if (several_ranks) {
      label = paint(Style::kCyan, absl::StrCat("[rank ", source.id, "]")) + " ";
    }
    formatters_.try_emplace(source.id, label, options_).first->second.Relabel(label, out_);
  }
  return absl::OkStatus();
}

void ScreenSink::Add(const v1::LogChunk& chunk, uint64_t lost) {
  const auto formatter = formatters_.find(chunk.source());
  if (formatter == formatters_.end()) return;
  if (chunk.stream() != v1::LogChunk::NOTE) {
    Format(formatter->second, chunk, lost, out_);
    return;
  }
  if (!last_lines_) PrintVerbatim(std::exchange(out_, ""));
  std::string note;
  Format(formatter->second, chunk, lost, note);
  PrintToStderr(note);
}

absl::Status ScreenSink::Flush(bool caught_up) {
  if (last_lines_) {
    KeepLastLines(out_, *last_lines_);
    if (!caught_up) return absl::OkStatus();
    last_lines_.reset();
  }
  PrintVerbatim(out_);
  out_.clear();
  return absl::OkStatus();
}

absl::Status ScreenSink::Finish() {
  for (auto& [source, formatter] : formatters_) formatter.Finish(out_);
  return Flush(/*caught_up=*/true);
}

FolderSink::FolderSink(const std::string& folder, const v1::JobStatus& job, uint32_t attempt,
                       LineOptions options)
    : options_(std::move(options)),
      stem_(absl::StrCat(
          folder, "/", FileNameOf(job.name()), "_", job.id(), "_",
          absl::FormatTime("%Y%m%d-%H%M%S", FromProto(job.start_time()), absl::LocalTimeZone()),
          attempt > 1 ? absl::StrCat("_attempt", attempt) : "")) {}

absl::Status FolderSink::SetSources(const std::vector<LogSource>& sources) {
  std::set<int32_t> ids;
  for (const LogSource& source : sources) {
    ids.insert(source.id);
    std::string whose = source.id < 0 ? "setup" : absl::StrCat("rank", source.id);
    if (!source.service.empty()) whose = "service-" + FileNameOf(source.service);
    const std::string path = absl::StrCat(stem_, "_", whose, "_", source.host, ".log");
    File& file =
        files_.emplace(source.id, File{.path = path, .formatter = {"", options_}}).first->second;
    // A rank keeps one file, which is named after the host that it is on now.
    if (file.path != path && rename(file.path.c_str(), path.c_str()) != 0) {
      return ErrnoError("cannot rename ", file.path);
    }
    file.path = path;
    if (source.id >= 0) RETURN_IF_ERROR(Write(file, ""));
  }
  // A rank that was laid out and never started leaves no file.
  std::erase_if(files_, [&](const auto& entry) {
    const auto& [id, file] = entry;
    return !ids.contains(id) && file.is_empty && unlink(file.path.c_str()) == 0;
  });
  return absl::OkStatus();
}

void FolderSink::Add(const v1::LogChunk& chunk, uint64_t lost) {
  const auto file = files_.find(chunk.source());
  if (file == files_.end() || chunk.stream() == v1::LogChunk::NOTE) return;
  Format(file->second.formatter, chunk, lost, unwritten_[chunk.source()]);
}

absl::Status FolderSink::Flush(bool /*caught_up*/) {
  for (const auto& [source, text] : std::exchange(unwritten_, {})) {
    if (!text.empty()) RETURN_IF_ERROR(Write(files_.at(source), text));
  }
  return absl::OkStatus();
}

absl::Status FolderSink::Finish() {
  for (auto& [source, file] : files_) file.formatter.Finish(unwritten_[source]);
  return Flush(/*caught_up=*/true);
}

// Opened each time, since there may be more ranks than descriptors.
absl::Status FolderSink::Write(File& file, const std::string& text) {
  const int how = std::exchange(file.started, true) ? O_APPEND : O_TRUNC;
  file.is_empty &= text.empty();
  ASSIGN_OR_RETURN(const Fd fd, Open(file.path, O_WRONLY | O_CREAT | how, 0666));
  return Annotate(WriteAll(fd.get(), text), file.path);
}

}  // namespace muster

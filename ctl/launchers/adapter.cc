#include "ctl/launchers/adapter.h"

#include "absl/strings/match.h"

#include "common/base/status.h"
#include "common/job/script.h"
#include "common/os/account.h"
#include "common/os/files.h"
#include "ctl/launchers/require_script.sh.h"

namespace muster {

absl::Status RunScript(const ParsedFlags& flags, const std::string& inserted,
                       Replacement& replacement) {
  const bool module = flags.own.contains("--module");
  const bool python = !flags.own.contains("--no_python");
  if (module && !python) return Invalid("--module and --no_python cannot go together");
  std::vector<std::string>& worker = replacement.worker;
  if (python) worker = {R"("$MUSTER_PYTHON")", "-u"};
  if (module) worker.emplace_back("-m");
  worker.push_back(flags.script.raw);
  if (!inserted.empty()) worker.push_back(inserted);
  for (const Word& word : flags.arguments) worker.push_back(word.raw);

  if (module || !flags.script.literal) return absl::OkStatus();
  replacement.prepare =
      absl::StrCat(Assign("__kind", python ? "file" : "program"),
                   Assign("__target", flags.script.text), kRequireScriptSh, replacement.prepare);
  return absl::OkStatus();
}

std::optional<std::string> LocalPath(const Word& path, const JobDraft& draft) {
  if (absl::StrContains(path.text, '$') || absl::StrContains(path.text, '`')) return std::nullopt;
  const std::string home = HomeFolder();
  return AbsolutePath(ExpandHome(path.text, home), ExpandHome(draft.spec.workdir(), home));
}

}  // namespace muster

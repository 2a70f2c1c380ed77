#include "agent/keeper/checkpoints/resumption.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

#include "common/job/plan.h"

namespace muster {
namespace {

// Returns false if a "$@" may be a function's, an inner shell's, or one that the text sets itself.
bool AllArgumentsAreItsOwn(absl::string_view text) {
  for (size_t at = text.find(kAllArguments); at != absl::string_view::npos;
       at = text.find(kAllArguments, at + 1)) {
    if (std::ranges::count(text.substr(0, at), '\'') % 2 == 1) return false;
  }
  return std::ranges::none_of(std::array{"()", "function ", "set -- ", "<<"},
                              [&](const char* sign) { return absl::StrContains(text, sign); });
}

}  // namespace

void AddResumeArguments(const v1::Resume& resume, const std::string& checkpoint,
                        std::vector<std::string>& argv) {
  if (checkpoint.empty()) return;
  std::vector<std::string> added;
  for (const std::string& word : resume.args()) {
    added.push_back(absl::StrReplaceAll(word, {{"{}", checkpoint}}));
  }
  // A task of srun may be a launcher, which passes its own arguments on to its workers.
  if (std::ranges::search(argv, added).empty()) argv.insert(argv.end(), added.begin(), added.end());
}

void WriteInResumeArguments(const v1::Resume& resume, const std::string& checkpoint,
                            std::vector<std::string>& argv) {
  // Only a shell command that takes arguments has a $0 after its text.
  if (argv.size() < 4 || argv.back() != "/bin/bash" || argv[argv.size() - 3] != "-c") return;
  std::string& text = argv[argv.size() - 2];
  if (!AllArgumentsAreItsOwn(text)) return;
  // As the shell's arguments they would also reach any file that it sources, such as conda's.
  text = R"(__resume=("$@"); set --; )" +
         absl::StrReplaceAll(text, {{kAllArguments, R"("${__resume[@]}")"}});
  AddResumeArguments(resume, checkpoint, argv);
}

}  // namespace muster

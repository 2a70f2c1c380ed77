#include "agent/keeper/checkpoints/resumption.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

#include "common/job/plan.h"

namespace muster {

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
  // As the shell's own arguments they would also reach any file that it sources, such as conda's
  // `activate`. A function's "$@" is its own, and so is that of a shell within quotes.
  constexpr char kKept[] = R"("${__resume[@]}")";
  if (!absl::StrContains(text, "()") && !absl::StrContains(text, " -c ")) {
    text = R"(__resume=("$@"); set --; )" + absl::StrReplaceAll(text, {{kAllArguments, kKept}});
    AddResumeArguments(resume, checkpoint, argv);
  }
}

}  // namespace muster

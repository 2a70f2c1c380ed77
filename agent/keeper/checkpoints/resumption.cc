#include "agent/keeper/checkpoints/resumption.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

#include "common/job/plan.h"

namespace muster {
namespace {

// Returns false if a "$@" may be a function's, an inner shell's, or one that the text sets itself,
// or if the text reads its arguments in another way too.
bool AllArgumentsAreItsOwn(absl::string_view text) {
  std::string shells_own;
  bool is_quoted = false;
  for (const absl::string_view part : absl::StrSplit(text, '\'')) {
    if (is_quoted && absl::StrContains(part, kAllArguments)) return false;
    // What spans lines may only lie between the apostrophes of two comments.
    if (!is_quoted || absl::StrContains(part, '\n')) absl::StrAppend(&shells_own, part, " ");
    is_quoted = !is_quoted;
  }
  const std::vector<absl::string_view> words =
      absl::StrSplit(shells_own, absl::ByAnyChar(" \t\n;&|({"));
  return std::ranges::count(words, "shift") == 0 &&
         std::ranges::none_of(
             std::array{"()", "function ", "set -- ", "<<", "$1", "$2", "$#", "$*", " $@", "${@",
                        "${1", "${2"},
             [&](const char* sign) { return absl::StrContains(shells_own, sign); });
}

// A sourced file inherits the shell's arguments, and conda's `activate` takes them for a name.
void HideArgumentsFromSourcedFiles(std::string& text) {
  const bool may_source = absl::StrContains(text, "source ") || absl::StrContains(text, ". ");
  if (!may_source || !AllArgumentsAreItsOwn(text)) return;
  // On a line of its own, since bash would otherwise no longer exec the last command.
  text = "__resume=(\"$@\"); set --\n" +
         absl::StrReplaceAll(text, {{kAllArguments, R"("${__resume[@]}")"}});
}

}  // namespace

void AddResumeArguments(const v1::Resume& resume, const std::string& checkpoint,
                        std::vector<std::string>& argv) {
  if (checkpoint.empty()) return;
  std::vector<std::string> added;
  for (const std::string& word : resume.args()) {
    added.push_back(absl::StrReplaceAll(word, {{"{}", checkpoint}}));
  }
  if (IsShellThatTakesArguments(argv)) HideArgumentsFromSourcedFiles(argv[argv.size() - 2]);
  // A task of srun may be a launcher, which passes its own arguments on to its workers.
  if (std::ranges::search(argv, added).empty()) argv.insert(argv.end(), added.begin(), added.end());
}

bool IsShellThatTakesArguments(const std::vector<std::string>& argv) {
  // Only such a command has a $0 after its text.
  return argv.size() > 3 && argv.back() == "/bin/bash" && argv[argv.size() - 3] == "-c";
}

}  // namespace muster

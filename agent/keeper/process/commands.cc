#include "agent/keeper/process/commands.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"

namespace muster {

bool RunsPython(const std::vector<std::string>& command) {
  const auto name_of = [](const std::filesystem::path& word) { return word.filename().string(); };
  const auto program = std::ranges::find_if(command, [&](const std::string& word) {
    return name_of(word) != "env" && !absl::StrContains(word, '=');
  });
  return program != command.end() &&
         (name_of(*program).starts_with("python") || program->ends_with(".py"));
}

}  // namespace muster

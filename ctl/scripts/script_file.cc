#include "ctl/scripts/script_file.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "common/base/status.h"
#include "common/input/text_file.h"
#include "ctl/launchers/adapter.h"

namespace muster {
namespace {

constexpr char kPosixShells[] = "bash sh dash ash ksh mksh zsh";

std::string EndingOf(const std::string& path) {
  return absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
}

std::string BaseName(const std::string& path) { return std::filesystem::path(path).filename(); }

// Bash runs text in any narrow encoding, and a script may hold a carriage return on purpose. So
// this changes less than DecodeText, which is needed only for UTF-16 and UTF-32.
absl::StatusOr<std::string> CleanText(absl::string_view bytes, const std::string& path) {
  if (absl::StrContains(bytes, '\0')) return DecodeText(bytes, path);
  bytes = absl::StripPrefix(bytes, "\xEF\xBB\xBF");
  if (!absl::StrContains(bytes, '\n')) return absl::StrReplaceAll(bytes, {{"\r", "\n"}});
  if (absl::StrContains(bytes, "\r\n")) bytes = absl::StripSuffix(bytes, "\r");
  return absl::StrReplaceAll(bytes, {{"\r\r\n", "\n"}, {"\r\n", "\n"}});
}

// Returns the program on the #! line and its flags, or nothing if there is no such line.
std::vector<std::string> ReadHashBang(absl::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  if (!absl::ConsumePrefix(&text, "#!")) return {};
  const std::string line =
      absl::StrReplaceAll(text.substr(0, text.find_first_of("\n#")), {{"\u00A0", " "}});
  std::vector<std::string> words = absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  if (!words.empty() && BaseName(words[0]) == "env") {
    do {
      words.erase(words.begin());
    } while (!words.empty() && words[0].starts_with('-'));
  }
  // These only end the flags.
  std::erase_if(words, [](const std::string& word) { return word == "-" || word == "--"; });
  return words;
}

}  // namespace

bool IsPipePath(const std::string& path) {
  return path.starts_with("/dev/") && !path.starts_with("/dev/shm/");
}

bool HasScriptEnding(const std::string& path) {
  return Lists(".sh .bash .zsh .sbatch .slurm .slrm .sl .sb .batch", EndingOf(path));
}

bool LooksLikeScript(const std::string& path, absl::string_view bytes) {
  if (HasScriptEnding(path)) return true;
  if (Lists(".yaml .yml .json", EndingOf(path))) return false;
  const std::string text = CleanText(bytes, path).value_or("");
  const std::vector<std::string> words = ReadHashBang(text);
  const std::string program = words.empty() ? "" : BaseName(words[0]);
  return Lists(kPosixShells, program) || Lists("csh tcsh fish", program) ||
         absl::StrContains("\n" + text, "\n#SBATCH");
}

absl::StatusOr<ScriptFile> ParseScriptFile(const std::string& path, absl::string_view bytes) {
  ScriptFile script{.path = path};
  ASSIGN_OR_RETURN(script.text, CleanText(bytes, path));
  script.is_clean = script.text == bytes;
  script.interpreter = ReadHashBang(script.text);
  if (script.interpreter.empty()) {
    script.interpreter = {EndingOf(path) == ".zsh" ? "zsh" : "bash"};
  }
  // Many scripts that say sh were only ever run by bash, and bash is not at one path on all hosts.
  if (Lists("bash sh", BaseName(script.interpreter[0]))) script.interpreter[0] = "bash";
  return script;
}

bool RunsInPosixShell(const ScriptFile& script) {
  return Lists(kPosixShells, BaseName(script.interpreter[0]));
}

}  // namespace muster

#include "ctl/launchers/launch_line.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/job_spec.h"
#include "ctl/launchers/adapter.h"

namespace muster {
namespace {

bool IsPrefix(const Word& word) {
  return word.BaseName() == "env" || word.BaseName() == "nohup" || word.raw == "exec";
}

bool EndsCommand(const ShellToken& token) {
  constexpr std::array kSeparators = {";", "\n", "&&", "||", "&"};
  return token.is_operator && std::ranges::find(kSeparators, token.word.raw) != kSeparators.end();
}

// Of the tokens of one command, with its redirections and pipeline.
struct Command {
  std::vector<Word> assignments;
  std::optional<Word> prefix;
  std::vector<Word> words;
  size_t words_end = 0;
  bool past_words = false;
  bool redirects = false;

  void Add(const ShellToken& token) {
    if (token.is_operator) {
      past_words = true;
      const std::string& name = token.word.raw;
      redirects |= name.starts_with('|') || (absl::StrContains(name, '>') && !name.ends_with('&'));
    }
    if (past_words) return;
    words_end = token.end;
    if (words.empty() && IsAssignment(token.word)) {
      assignments.push_back(token.word);
    } else if (words.empty() && IsPrefix(token.word)) {
      prefix = token.word;
    } else {
      // As in `env -u NAME`, which does more than run the program.
      if (words.empty() && prefix && token.word.text.starts_with('-')) words.push_back(*prefix);
      words.push_back(token.word);
    }
  }
};

// Returns the position of a backslash that ends the word's line but for white space or a comment.
std::optional<size_t> FindBrokenContinuation(absl::string_view text, const ShellToken& token) {
  const std::string& raw = token.word.raw;
  const size_t last = raw.rfind('\\');
  if (last == std::string::npos || (last > 0 && raw[last - 1] == '\\')) return std::nullopt;
  const size_t backslash = token.begin + last;
  const size_t line_end = text.find('\n', backslash);
  if (line_end == absl::string_view::npos || line_end < token.end) return std::nullopt;
  const absl::string_view next_lines = text.substr(line_end + 1);
  if (absl::StripAsciiWhitespace(next_lines).empty()) return std::nullopt;
  // Within a word it may be a space that is meant, as in `IFS=\ `, unless the next line goes on.
  const bool stands_alone = last == 0;
  if (!stands_alone && !absl::StrContains(" \t-", next_lines.front())) return std::nullopt;
  // Lines copied from a web page often have no-break spaces.
  const std::string after =
      absl::StrReplaceAll(text.substr(backslash + 1, line_end - backslash - 1), {{"\u00A0", " "}});
  const size_t visible = after.find_first_not_of(" \t");
  const bool is_comment =
      stands_alone && visible > 0 && visible < after.size() && after[visible] == '#';
  return visible == std::string::npos || is_comment ? std::optional(backslash) : std::nullopt;
}

// `rest` starts at the backslash before a comment. If YAML has folded the lines into one, that
// comment now reaches to the end of them all.
absl::Status CheckFoldedComment(absl::string_view rest) {
  const size_t next_line = rest.substr(0, rest.find('\n')).find(" \\ ");
  if (next_line == absl::string_view::npos) return absl::OkStatus();
  return Invalid("the comment ", Quoted(rest.substr(2, next_line - 2)),
                 " would hide the lines after it; remove it, or move it above the key");
}

}  // namespace

LaunchLine ParseLaunchLine(absl::string_view text) {
  LaunchLine line;
  std::vector<Command> commands;
  bool between = true;
  Tokenizer tokenizer(text);
  while (const std::optional<ShellToken> token = tokenizer.Next()) {
    if (token->word.raw != "\n") {
      line.ends_in_ampersand = token->is_operator && token->word.raw == "&";
    }
    if (EndsCommand(*token)) {
      between = true;
      continue;
    }
    if (std::exchange(between, false)) commands.push_back({.words_end = token->begin});
    commands.back().Add(*token);
  }
  if (commands.empty()) return line;
  line.assignments = std::move(commands[0].assignments);
  line.words = std::move(commands[0].words);
  line.rest = std::string(text.substr(commands[0].words_end));
  line.redirects = commands[0].redirects;
  line.arguments_end = commands.back().words_end;
  for (size_t i = 1; i < commands.size(); ++i) {
    line.later_commands.push_back(std::move(commands[i].words));
  }
  return line;
}

bool OnlyLastCommandCanTrain(const LaunchLine& line) {
  if (line.later_commands.empty()) return true;
  const auto only_prepares = [](const std::vector<Word>& words) {
    return words.empty() ||
           Lists(". cd conda echo export mkdir module set source ulimit unset", words[0].text);
  };
  const std::vector<Word>& last = line.later_commands.back();
  return !last.empty() && IsPython(last[0].text) && only_prepares(line.words) &&
         std::all_of(line.later_commands.begin(), line.later_commands.end() - 1, only_prepares);
}

bool Assigns(absl::string_view script, absl::string_view name) {
  return absl::StrContains(
      " " + absl::StrReplaceAll(script, {{"\n", " "}, {"\t", " "}, {";", " "}}),
      absl::StrCat(" ", name, "="));
}

absl::Status CheckContinuedLines(absl::string_view text) {
  Tokenizer tokenizer(text);
  while (const std::optional<ShellToken> token = tokenizer.Next()) {
    // What follows may be a here-document, which is not bash.
    if (token->is_operator && absl::StartsWith(text.substr(token->end - 1), "<<")) break;
    if (token->word.raw.starts_with("\\ #")) {
      RETURN_IF_ERROR(CheckFoldedComment(text.substr(token->begin)));
    }
    const std::optional<size_t> backslash = FindBrokenContinuation(text, *token);
    if (!backslash) continue;
    const size_t line_start = text.rfind('\n', *backslash) + 1;
    const absl::string_view line = text.substr(line_start, *backslash + 1 - line_start);
    return Invalid(
        "there is a space after the backslash in ", Quoted(absl::StripLeadingAsciiWhitespace(line)),
        ", so the command would end there; make the backslash the line's last character");
  }
  return absl::OkStatus();
}

std::string MendFoldedLines(absl::string_view text) {
  std::string mended(text);
  Tokenizer tokenizer(text);
  while (const std::optional<ShellToken> token = tokenizer.Next()) {
    if (token->begin > 0 && text[token->begin - 1] == ' ' && token->word.raw.starts_with("\\ ")) {
      mended[token->begin] = ' ';
    }
  }
  return mended;
}

}  // namespace muster

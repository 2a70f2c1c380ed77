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

namespace muster {
namespace {

struct Token {
  Word word;
  bool is_operator = false;
  size_t begin = 0;
  size_t end = 0;
};

class Tokenizer {
 public:
  explicit Tokenizer(absl::string_view text) : text_(text) {}

  std::optional<Token> Next() {
    SkipBlanks();
    if (at_ >= text_.size()) return std::nullopt;
    Token token{.begin = at_};
    if (const size_t length = OperatorLength(); length > 0) {
      token.is_operator = true;
      at_ += length;
    } else {
      while (at_ < text_.size() && !absl::StrContains(" \t\n;&|<>()", text_[at_])) {
        ReadPart(token.word);
      }
    }
    token.end = at_ = std::min(at_, text_.size());
    token.word.raw = std::string(text_.substr(token.begin, token.end - token.begin));
    return token;
  }

 private:
  bool At(absl::string_view start) const {
    return absl::StartsWith(absl::ClippedSubstr(text_, at_), start);
  }

  void SkipBlanks() {
    while (At(" ") || At("\t") || At("\\\n")) at_ += At("\\") ? 2 : 1;
    if (At("#")) at_ = std::min(text_.find('\n', at_), text_.size());
  }

  size_t OperatorLength() const {
    const size_t digits = std::min(text_.find_first_not_of("0123456789", at_), text_.size()) - at_;
    const absl::string_view rest = text_.substr(at_ + digits);
    for (const absl::string_view name : {"&>>", "&>", ">>", ">&", "<&", ">", "<", "&&", "||", "|&",
                                         "|", "&", ";", "\n", "(", ")"}) {
      const bool takes_descriptor = name[0] == '>' || name[0] == '<';
      if (absl::StartsWith(rest, name) && (digits == 0 || takes_descriptor)) {
        return digits + name.size();
      }
    }
    return 0;
  }

  void ReadPart(Word& word) {
    if (At("'")) {
      const size_t close = std::min(text_.find('\'', at_ + 1), text_.size());
      absl::StrAppend(&word.text, text_.substr(at_ + 1, close - at_ - 1));
      at_ = close + 1;
    } else if (At("\"")) {
      for (++at_; at_ < text_.size() && !At("\"");) ReadCharacter(word, /*quoted=*/true);
      ++at_;
    } else {
      ReadCharacter(word, /*quoted=*/false);
    }
  }

  void ReadCharacter(Word& word, bool quoted) {
    if (At("\\") && at_ + 1 < text_.size() &&
        (!quoted || absl::StrContains("\"\\$`\n", text_[at_ + 1]))) {
      if (text_[at_ + 1] != '\n') word.text += text_[at_ + 1];
      at_ += 2;
      return;
    }
    const size_t begin = at_;
    if (At("$") || At("`") || (!quoted && absl::StrContains("*?{~", text_[at_]))) {
      word.literal = false;
    }
    if (At("$(") || At("${")) {
      SkipNested(text_[at_ + 1], At("$(") ? ')' : '}');
    } else if (At("`")) {
      at_ = std::min(text_.find('`', at_ + 1), text_.size());
    }
    ++at_;
    absl::StrAppend(&word.text, text_.substr(begin, at_ - begin));
  }

  // Stops on the bracket that closes the first.
  void SkipNested(char open, char close) {
    for (int depth = 0; at_ < text_.size(); ++at_) {
      if (text_[at_] == open) ++depth;
      if (text_[at_] == close && --depth == 0) return;
    }
  }

  absl::string_view text_;
  size_t at_ = 0;
};

bool IsAssignment(const Word& word) {
  const size_t equals = word.raw.find('=');
  return equals != std::string::npos && equals > 0 && !absl::ascii_isdigit(word.raw[0]) &&
         std::all_of(word.raw.data(), word.raw.data() + equals,
                     [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

bool IsPrefix(const Word& word) {
  return word.BaseName() == "env" || word.BaseName() == "nohup" || word.raw == "exec";
}

bool EndsCommand(const Token& token) {
  constexpr std::array kSeparators = {";", "\n", "&&", "||", "&"};
  return token.is_operator && std::ranges::find(kSeparators, token.word.raw) != kSeparators.end();
}

// Of the tokens of one command, with its redirections and pipeline.
struct Command {
  std::vector<Word> assignments;
  std::vector<Word> words;
  size_t words_end = 0;
  bool past_words = false;
  bool redirects = false;

  void Add(const Token& token) {
    if (token.is_operator) {
      past_words = true;
      const std::string& name = token.word.raw;
      redirects |= name.starts_with('|') || (absl::StrContains(name, '>') && !name.ends_with('&'));
    }
    if (past_words) return;
    words_end = token.end;
    if (words.empty() && IsAssignment(token.word)) {
      assignments.push_back(token.word);
    } else if (!words.empty() || !IsPrefix(token.word)) {
      words.push_back(token.word);
    }
  }
};

// Returns the position of a backslash that ends the word's line but for white space or a comment.
std::optional<size_t> FindBrokenContinuation(absl::string_view text, const Token& token) {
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

}  // namespace

LaunchLine ParseLaunchLine(absl::string_view text) {
  LaunchLine line;
  std::vector<Command> commands;
  bool between = true;
  Tokenizer tokenizer(text);
  while (const std::optional<Token> token = tokenizer.Next()) {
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

bool Assigns(absl::string_view script, absl::string_view name) {
  return absl::StrContains(
      " " + absl::StrReplaceAll(script, {{"\n", " "}, {"\t", " "}, {";", " "}}),
      absl::StrCat(" ", name, "="));
}

absl::Status CheckContinuedLines(absl::string_view text) {
  Tokenizer tokenizer(text);
  while (const std::optional<Token> token = tokenizer.Next()) {
    // What follows may be a here-document, which is not bash.
    if (token->is_operator && absl::StartsWith(text.substr(token->end - 1), "<<")) break;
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
  while (const std::optional<Token> token = tokenizer.Next()) {
    if (token->begin > 0 && text[token->begin - 1] == ' ' && token->word.raw.starts_with("\\ ")) {
      mended[token->begin] = ' ';
    }
  }
  return mended;
}

}  // namespace muster

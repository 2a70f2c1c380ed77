#include "ctl/launchers/tokenizer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace muster {

bool IsAssignment(const Word& word) {
  const size_t equals = word.raw.find('=');
  return equals != std::string::npos && equals > 0 && !absl::ascii_isdigit(word.raw[0]) &&
         std::all_of(word.raw.data(), word.raw.data() + equals,
                     [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

std::optional<ShellToken> Tokenizer::Next() {
  SkipBlanks();
  if (at_ >= text_.size()) return std::nullopt;
  ShellToken token{.begin = at_};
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

bool Tokenizer::At(absl::string_view start) const {
  return absl::StartsWith(absl::ClippedSubstr(text_, at_), start);
}

void Tokenizer::SkipBlanks() {
  while (At(" ") || At("\t") || At("\\\n")) at_ += At("\\") ? 2 : 1;
  if (At("#")) at_ = std::min(text_.find('\n', at_), text_.size());
}

size_t Tokenizer::OperatorLength() const {
  const size_t digits = std::min(text_.find_first_not_of("0123456789", at_), text_.size()) - at_;
  const absl::string_view rest = text_.substr(at_ + digits);
  for (const absl::string_view name :
       {"&>>", "&>", ">>", ">&", "<&", ">", "<", "&&", "||", "|&", "|", "&", ";", "\n", "(", ")"}) {
    const bool takes_descriptor = name[0] == '>' || name[0] == '<';
    if (absl::StartsWith(rest, name) && (digits == 0 || takes_descriptor)) {
      return digits + name.size();
    }
  }
  return 0;
}

void Tokenizer::ReadPart(Word& word) {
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

void Tokenizer::ReadCharacter(Word& word, bool quoted) {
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

void Tokenizer::SkipNested(char open, char close) {
  for (int depth = 0; at_ < text_.size(); ++at_) {
    if (text_[at_] == open) ++depth;
    if (text_[at_] == close && --depth == 0) return;
  }
}

}  // namespace muster

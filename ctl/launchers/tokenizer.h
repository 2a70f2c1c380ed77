// Splits bash into words and operators. Nothing is expanded.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace muster {

struct Word {
  // As typed, so that it can be given back to bash.
  std::string raw;
  // Without its quotes.
  std::string text;
  // Bash would expand nothing in it.
  bool literal = true;

  // Past the last slash.
  std::string BaseName() const { return text.substr(text.rfind('/') + 1); }
};

// Returns whether the word has the form NAME=VALUE.
bool IsAssignment(const Word& word);

struct ShellToken {
  Word word;
  bool is_operator = false;
  size_t begin = 0;
  size_t end = 0;
};

class Tokenizer {
 public:
  explicit Tokenizer(absl::string_view text) : text_(text) {}

  std::optional<ShellToken> Next();

  // Goes on from that position, so as to pass over text that is not bash.
  void SkipTo(size_t position) { at_ = position; }

 private:
  bool At(absl::string_view start) const;
  void SkipBlanks();
  size_t OperatorLength() const;
  void ReadPart(Word& word);
  void ReadCharacter(Word& word, bool quoted);
  // Stops on the bracket that closes the first.
  void SkipNested(char open, char close);

  absl::string_view text_;
  size_t at_ = 0;
};

}  // namespace muster

// Lays out paragraphs and tables to a width. Everything is escaped here, so callers pass raw names.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tfmon::report {

struct Style {
  size_t width = 100;
  bool has_color = false;
  bool has_exact_bytes = false;

  // "unknown" for no value.
  std::string Bytes(std::optional<int64_t> bytes) const;
  // For a figure that can be a fraction of a byte.
  std::string Amount(double bytes) const;
};

enum class Tone : uint8_t { kPlain, kStrong, kFaint, kGood, kWarning, kBad };

// A column is left out if all its cells are empty.
struct Column {
  enum class Kind : uint8_t { kFigure, kText };

  std::string heading;
  Kind kind = Kind::kFigure;  // Figures stand to the right, and only text is ever shortened.
  int drop_order = 0;         // In a narrow terminal the highest goes first. 0 always stays.
};

struct TextTable {
  std::vector<Column> columns;
  std::vector<std::vector<std::string>> rows;
};

class Screen {
 public:
  explicit Screen(const Style& style) : style_(style) {}

  // Starts a section, after an empty line unless it is the first.
  void Heading(std::string_view text);
  void Gap();
  // Wrapped at spaces. Lines after the first are indented by two more.
  void Paragraph(std::string_view text, size_t indent = 0, Tone tone = Tone::kPlain);
  // Shortened to one line.
  void Line(std::string_view text, size_t indent = 0, Tone tone = Tone::kPlain);
  void Table(TextTable table);
  // "... and 12 more ops", if there are any.
  void More(size_t shown, size_t total, std::string_view noun);
  // Lines that hold nothing from the program.
  void Verbatim(std::string_view lines) { text_ += lines; }

  std::string Bytes(std::optional<int64_t> bytes) const { return style_.Bytes(bytes); }
  // "unknown" for no value.
  static std::string Count(std::optional<int64_t> count);

  const Style& style() const { return style_; }
  size_t size() const { return text_.size(); }
  std::string Take() { return std::move(text_); }

 private:
  void Put(std::string_view escaped, size_t indent, Tone tone);

  Style style_;
  std::string text_;
};

}  // namespace tfmon::report

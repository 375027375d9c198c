// Wraps paragraphs, and fits tables to a width by dropping columns and shortening names.
#include "report/strings/screen.h"

#include <algorithm>
#include <array>

#include "report/strings/escape.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

constexpr size_t kTableIndent = 2;
constexpr size_t kColumnGap = 2;
// Text is cut to the first of these before a column is dropped, and to the second after that.
constexpr size_t kComfortableText = 32;
constexpr size_t kNarrowestText = 8;

// A column that is left out has width 0.
class ColumnWidths {
 public:
  ColumnWidths(const TextTable& table, size_t room) : columns_(table.columns) {
    for (size_t column = 0; column < columns_.size(); ++column) {
      size_t width = 0;
      for (const auto& row : table.rows) width = std::max(width, DisplayWidth(row[column]));
      const bool is_shown = width > 0 || table.rows.empty();
      widths_.push_back(is_shown ? std::max(width, columns_[column].heading.size()) : 0);
    }
    while (Total(kComfortableText) > room && DropOne()) continue;
    size_t text_limit = room;
    while (text_limit > kNarrowestText && Total(text_limit) > room) --text_limit;
    for (size_t column = 0; column < widths_.size(); ++column) {
      widths_[column] = Limited(column, text_limit);
    }
  }

  size_t operator[](size_t column) const { return widths_[column]; }

 private:
  size_t Limited(size_t column, size_t text_limit) const {
    const bool is_text = columns_[column].kind == Column::Kind::kText;
    return is_text ? std::min(widths_[column], text_limit) : widths_[column];
  }

  size_t Total(size_t text_limit) const {
    size_t total = 0;
    for (size_t column = 0; column < widths_.size(); ++column) {
      if (widths_[column] > 0) total += Limited(column, text_limit) + kColumnGap;
    }
    return total - kColumnGap + kTableIndent;
  }

  bool DropOne() {
    int highest = 0;
    size_t victim = 0;
    for (size_t column = 0; column < widths_.size(); ++column) {
      if (widths_[column] > 0 && columns_[column].drop_order > highest) {
        highest = columns_[column].drop_order;
        victim = column;
      }
    }
    if (highest > 0) widths_[victim] = 0;
    return highest > 0;
  }

  const std::vector<Column>& columns_;
  std::vector<size_t> widths_;
};

}  // namespace

void Screen::Put(std::string_view escaped, size_t indent, Tone tone) {
  static constexpr std::array kCodes = {"",         "\x1b[1m",  "\x1b[2m",
                                        "\x1b[32m", "\x1b[33m", "\x1b[1;31m"};
  const bool is_colored = style_.has_color && tone != Tone::kPlain;
  text_.append(indent, ' ');
  if (is_colored) text_ += kCodes[static_cast<size_t>(tone)];
  text_ += escaped.substr(0, escaped.find_last_not_of(' ') + 1);
  text_ += is_colored ? "\x1b[0m\n" : "\n";
}

void Screen::Gap() {
  if (!text_.empty()) text_ += '\n';
}

void Screen::Heading(std::string_view text) {
  Gap();
  Paragraph(text, 0, Tone::kStrong);
}

void Screen::Paragraph(std::string_view text, size_t indent, Tone tone) {
  const std::string escaped = ForTerminal(text);
  const bool is_ascii = DisplayWidth(escaped) == escaped.size();
  const size_t later_indent = indent + 2;
  const size_t longest_word = style_.width - std::min(style_.width, later_indent);
  if (is_ascii && escaped.size() <= longest_word) return Put(escaped, indent, tone);
  std::string line;
  size_t line_width = 0;
  for (std::string_view rest = escaped; !rest.empty();) {
    std::string_view word = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    size_t width = is_ascii ? word.size() : DisplayWidth(word);
    std::string shortened;
    if (width > longest_word) {
      word = shortened = Shorten(word, longest_word);
      width = DisplayWidth(word);
    }
    if (!line.empty() && indent + line_width + width > style_.width) {
      Put(line, indent, tone);
      line.clear();
      line_width = 0;
      indent = later_indent;
    }
    line.append(word) += ' ';
    line_width += width + 1;
  }
  Put(line, indent, tone);
}

void Screen::Line(std::string_view text, size_t indent, Tone tone) {
  Put(Shorten(ForTerminal(text), style_.width - std::min(style_.width, indent)), indent, tone);
}

void Screen::Table(TextTable table) {
  for (auto& row : table.rows) {
    for (std::string& cell : row) {
      if (!IsPlainAscii(cell)) cell = ForTerminal(cell);
    }
  }
  const ColumnWidths widths(table, style_.width);
  std::string line;
  const auto put_row = [&](std::vector<std::string>& row, Tone tone) {
    line.clear();
    for (size_t column = 0; column < table.columns.size(); ++column) {
      if (widths[column] == 0) continue;
      std::string& cell = row[column];
      size_t width = DisplayWidth(cell);
      if (width > widths[column]) {
        cell = Shorten(cell, widths[column]);
        width = DisplayWidth(cell);
      }
      const size_t padding = widths[column] - width;
      const size_t before = table.columns[column].kind == Column::Kind::kFigure ? padding : 0;
      line.append(before, ' ').append(cell).append(padding - before + kColumnGap, ' ');
    }
    Put(line, kTableIndent, tone);
  };
  std::vector<std::string> headings;
  headings.reserve(table.columns.size());
  for (const Column& column : table.columns) headings.push_back(column.heading);
  put_row(headings, Tone::kFaint);
  for (auto& row : table.rows) put_row(row, Tone::kPlain);
}

void Screen::More(size_t shown, size_t total, std::string_view noun) {
  if (total > shown) Paragraph(AndMore(total - shown, noun), kTableIndent, Tone::kFaint);
}

std::string Style::Bytes(std::optional<int64_t> bytes) const {
  if (!bytes) return "unknown";
  return has_exact_bytes ? FormatCount(*bytes) + " B" : FormatBytes(*bytes);
}

std::string Style::Amount(double bytes) const {
  const bool is_in_full = has_exact_bytes && bytes >= 1000 && bytes < 1e18;
  return is_in_full ? Bytes((static_cast<int64_t>(2 * bytes) + 1) / 2) : FormatAmountInUnits(bytes);
}

std::string Screen::Count(std::optional<int64_t> count) {
  return count ? FormatCount(*count) : "unknown";
}

}  // namespace tfmon::report

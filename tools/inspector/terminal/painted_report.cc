#include "tools/inspector/terminal/painted_report.h"

#include "dump/report/headline.h"

namespace hangtrace::inspector {

std::string painted_verdict(const Report& report, const Paint& paint) {
  const Style style = report.verdict == Verdict::Healthy   ? Style::Good
                      : report.verdict == Verdict::Unknown ? Style::Warning
                                                           : Style::Bad;
  return paint(style, name(report.verdict)) + ": " + paint(Style::Strong, headline(report));
}

std::string painted_rows(std::span<const ReportRow> rows, const Paint& paint) {
  using Kind = ReportRow::Kind;
  std::string text;
  for (const ReportRow& row : rows) {
    const Style label = row.label.empty()           ? Style::Plain
                        : row.kind == Kind::Culprit ? Style::Bad
                        : row.kind == Kind::Caveat  ? Style::Warning
                                                    : Style::Faint;
    text += paint(label, row.margin());
    text += paint(row.kind == Kind::Advice ? Style::Accent : Style::Plain, row.text) + "\n";
  }
  return text;
}

std::string painted_report(const Report& report, std::string_view advice, const Paint& paint) {
  return "hangtrace: " + painted_verdict(report, paint) + "\n" +
         painted_rows(report_rows(report, advice), paint);
}

}  // namespace hangtrace::inspector

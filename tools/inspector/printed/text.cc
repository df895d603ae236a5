#include "tools/inspector/printed/text.h"

namespace hangtrace::printed {

Moment Moment::at(int64_t year, int64_t month, int64_t day, std::string_view clock) {
  if (clock.size() < 8 || clock[2] != ':' || clock[5] != ':' || month < 1 || month > 12 || day < 1 ||
      day > 31 || (year != 0 && (year < 2000 || year > 2200)))
    return {};
  const auto part = [&](size_t from) { return static_cast<int>(count_in(clock.substr(from, 2))); };
  return {static_cast<int>(year), static_cast<unsigned>(month), static_cast<unsigned>(day),
          part(0) * 3600 + part(3) * 60 + part(6)};
}

Moment Moment::of(std::string_view text) {
  if (text.size() < 19) return {};
  const auto part = [&](size_t from, size_t size) { return number(text.substr(from, size)).value_or(-1); };
  return at(part(0, 4), part(5, 2), part(8, 2), text.substr(11));
}

Duration Moment::since_1970(Duration latest) const {
  namespace chrono = std::chrono;
  const auto in = [&](chrono::year which) -> Duration {
    return chrono::sys_days(which / chrono::month(month) / chrono::day(day)).time_since_epoch() +
           chrono::seconds(second);
  };
  if (year != 0) return in(chrono::year(year));
  // Time zones differ by up to a day.
  latest += chrono::days(1);
  const chrono::year last =
      chrono::year_month_day(chrono::sys_days(chrono::floor<chrono::days>(latest))).year();
  return in(last) <= latest ? in(last) : in(last - chrono::years(1));
}

}  // namespace hangtrace::printed

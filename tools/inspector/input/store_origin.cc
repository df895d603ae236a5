#include "tools/inspector/input/store_origin.h"

#include <fmt/format.h>

#include <unistd.h>

#include "dump/settings.h"
#include "dump/store/keys.h"
#include "tools/inspector/terminal/refusal.h"

namespace hangtrace::inspector {
namespace {

constexpr std::chrono::seconds kPatience{10};

class StoreOrigin final : public Origin {
 public:
  explicit StoreOrigin(const std::string& url) : connection_(address_of(url), kPatience) {
    talk([&] { keys_ = store::list(connection_, store::all_homes(connection_)); });
  }

  [[nodiscard]] size_t size() const override { return keys_.size(); }

  [[nodiscard]] std::string name(size_t dump) const override {
    return fmt::format("{} {}", connection_.address().text(), keys_[dump].name);
  }

  void read(std::span<const size_t> dumps, Want want, const Take& take) override {
    std::vector<store::DumpKey> keys;
    keys.reserve(dumps.size());
    for (const size_t dump : dumps) keys.push_back(keys_[dump]);
    const auto decode_one = [&](size_t index, std::string_view bytes) {
      Reading reading;
      try {
        reading.snapshots = decode(bytes, want).snapshots;
      } catch (const FormatError& error) {
        reading.problem = error.what();
      }
      take(dumps[index], std::move(reading));
    };
    talk([&] { store::fetch(connection_, keys, want, decode_one); });
  }

 private:
  void talk(const std::function<void()>& work) try {
    work();
    connection_.close();
  } catch (const store::Error& error) {
    throw Refusal(fmt::format("{}: {}", connection_.address().text(), error.what()));
  }

  store::Connection connection_;
  std::vector<store::DumpKey> keys_;
};

}  // namespace

store::Address address_of(const std::string& url) {
  const std::optional<store::Address> given = store::parse_address(url);
  // A malformed address may have its password anywhere.
  if (!given)
    throw Refusal(
        "a store's address is redis://HOST:PORT or rediss://HOST:PORT, with /DB after it and USER:PASSWORD "
        "before the host if "
        "needed");
  const Settings settings = read_settings(environ);
  const std::optional<store::Address>& known = settings.store;
  store::Address address = *given;
  address.trust = settings.trust;
  if (address.password.empty() && known && known->host == address.host && known->port == address.port &&
      (address.encrypted || !known->encrypted)) {
    address.user = known->user;
    address.password = known->password;
  }
  return address;
}

std::unique_ptr<Origin> find_in_store(const std::string& url) { return std::make_unique<StoreOrigin>(url); }

}  // namespace hangtrace::inspector

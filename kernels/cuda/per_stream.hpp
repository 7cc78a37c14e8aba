#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <tuple>
#include <utility>

namespace pillarize::cuda {

/// A value for each of the streams that were used last. Streams end without telling us.
template <typename Value>
class PerStream {
 public:
  using Item = std::pair<unsigned long long, Value>;

  /// The stream's value, made from `arguments` if it has none.
  template <typename... Arguments>
  Value& find(unsigned long long stream_id, const Arguments&... arguments) {
    const auto found = std::ranges::find(items_, stream_id, &Item::first);
    if (found != items_.end()) {
      items_.splice(items_.begin(), items_, found);
    } else {
      if (items_.size() == max_streams) items_.pop_back();
      items_.emplace_front(std::piecewise_construct, std::tuple(stream_id), std::tie(arguments...));
    }
    return items_.front().second;
  }

  [[nodiscard]] const std::list<Item>& items() const { return items_; }

 private:
  /// PyTorch hands out its streams from a ring of 32, beside the default one.
  static constexpr std::size_t max_streams = 40;

  std::list<Item> items_;
};

}  // namespace pillarize::cuda

#include "onnx_axes.hpp"

#include <algorithm>
#include <set>

#include "onnx_constants.hpp"
#include "pillarize/text.hpp"

namespace pillarize::io {
namespace {

constexpr std::size_t max_rank = 8;

std::set<std::size_t> distinct_axes(const Integers& which, std::size_t rank) {
  std::set<std::size_t> axes;
  for (const std::int64_t axis : which) axes.insert(axis_index(axis, rank));
  if (axes.size() != which.size() || rank > max_rank) {
    throw InvalidArgument("its axes are repeated, or too many");
  }
  return axes;
}

}  // namespace

Axis axis_of(Factor factor) { return factor.length == 1 ? Axis{} : Axis{factor}; }

Integers shape_of(const Axes& axes) {
  Integers shape;
  for (const Axis& axis : axes) {
    std::int64_t& length = shape.emplace_back(1);
    for (const Factor& factor : axis) length *= factor.length;
  }
  return shape;
}

Axes transpose(const Axes& axes, const Integers& order) {
  if (order.empty()) return {axes.rbegin(), axes.rend()};
  if (distinct_axes(order, axes.size()).size() != axes.size()) {
    throw InvalidArgument("it leaves out an axis");
  }
  Axes moved;
  for (const std::int64_t axis : order) moved.push_back(axes[axis_index(axis, axes.size())]);
  return moved;
}

Axes reshape(const Axes& axes, Integers shape) {
  const auto mixed = [&] {
    return InvalidArgument("the shape " + quote(join(shape)) +
                           " mixes pillars, points and channels");
  };
  const Integers before = shape_of(axes);
  Axis factors;
  for (const Axis& axis : axes) factors.insert(factors.end(), axis.begin(), axis.end());
  std::int64_t rest = shape_of({factors})[0];
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0 && i < before.size()) shape[i] = before[i];
    if (shape[i] > 0) rest /= shape[i];
  }
  Axes result;
  auto next = factors.begin();
  for (const std::int64_t stated : shape) {
    const std::int64_t wanted = stated == -1 ? rest : stated;
    Axis& axis = result.emplace_back();
    std::int64_t length = 1;
    for (; length < wanted && next != factors.end(); ++next) {
      length *= axis.emplace_back(*next).length;
    }
    if (length != wanted) throw mixed();
  }
  if (next != factors.end() || result.size() > max_rank) throw mixed();
  return result;
}

Axes squeeze(const Axes& axes, const Integers& which) {
  const auto named = distinct_axes(which, axes.size());
  Axes kept;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (!axes[i].empty() || (!named.empty() && !named.contains(i))) kept.push_back(axes[i]);
  }
  return kept;
}

Axes unsqueeze(Axes axes, const Integers& which) {
  for (const std::size_t axis : distinct_axes(which, axes.size() + which.size())) {
    axes.emplace(axes.begin() + static_cast<std::ptrdiff_t>(axis));
  }
  return axes;
}

}  // namespace pillarize::io

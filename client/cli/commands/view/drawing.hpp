#pragma once

#include <cstdint>
#include <memory>
#include <string>

using cairo_t = struct _cairo;  // NOLINT(bugprone-reserved-identifier)

namespace pillarize::cli {

/// 0xRRGGBB.
using Colour = std::uint32_t;

/// In pixels from the top left.
struct Box {
  double left;
  double top;
  double width;
  double height;

  [[nodiscard]] double right() const { return left + width; }
  [[nodiscard]] double bottom() const { return top + height; }
};

struct Lettering {
  Colour colour;
  double size = 15;
  /// The part of the text's width that lies left of its position: 0, 0.5 or 1.
  double anchor = 0;
  bool bold = false;
};

/// A picture in memory.
class Drawing {
 public:
  Drawing(int width, int height, Colour background);

  /// Covers whole pixels, and at least one.
  void fill(const Box& box, Colour colour);
  /// A line a pixel wide, just outside the box.
  void outline(const Box& box, Colour colour);
  /// An arrowhead that points right.
  void arrow(double x, double y, double size, Colour colour);
  /// `y` is the baseline.
  void text(double x, double y, const std::string& words, const Lettering& lettering);
  [[nodiscard]] std::string png() const;

 private:
  void use(Colour colour);

  std::unique_ptr<cairo_t, void (*)(cairo_t*)> cairo_;
};

/// The colour at `position`, 0 to 1, along a scale from dark blue to pale green.
Colour ramp(double position);

}  // namespace pillarize::cli

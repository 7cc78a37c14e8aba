#include "drawing.hpp"

#include <cairo.h>
#include <png.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "pillarize/error.hpp"

namespace pillarize::cli {
namespace {

constexpr Colour opaque = 0xff000000;

double channel(Colour colour, unsigned shift) { return (colour >> shift) & 0xffU; }

cairo_t* new_canvas(int width, int height) {
  cairo_surface_t* surface = cairo_image_surface_create(CAIRO_FORMAT_ARGB32, width, height);
  cairo_t* cairo = cairo_create(surface);
  cairo_surface_destroy(surface);
  return cairo;
}

/// Cairo refuses text that is not UTF-8, as a file's name may be, and then draws nothing more.
std::string drawable(cairo_t* cairo, std::string words) {
  cairo_t* trial = cairo_create(cairo_get_target(cairo));
  cairo_text_extents_t extents{};
  cairo_text_extents(trial, words.c_str(), &extents);
  if (cairo_status(trial) != CAIRO_STATUS_SUCCESS) {
    std::ranges::replace_if(words, [](unsigned char letter) { return letter > '~'; }, '?');
  }
  cairo_destroy(trial);
  return words;
}

}  // namespace

Drawing::Drawing(int width, int height, Colour background)
    : cairo_(new_canvas(width, height), cairo_destroy) {
  use(background);
  cairo_paint(cairo_.get());
  cairo_font_options_t* options = cairo_font_options_create();
  cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
  cairo_set_font_options(cairo_.get(), options);
  cairo_font_options_destroy(options);
}

void Drawing::use(Colour colour) {
  cairo_set_source_rgb(cairo_.get(), channel(colour, 16) / 255, channel(colour, 8) / 255,
                       channel(colour, 0) / 255);
}

// Writes the pixels directly: Cairo's fill is too slow to call once for each point.
void Drawing::fill(const Box& box, Colour colour) {
  cairo_surface_t* surface = cairo_get_target(cairo_.get());
  const auto covered = [](double from, double to, double limit) {
    const double first = std::round(from);
    return std::pair<int, int>(std::clamp(first, 0.0, limit),
                               std::clamp(std::max(first + 1, std::round(to)), 0.0, limit));
  };
  const int width = cairo_image_surface_get_width(surface);
  const auto [left, right] = covered(box.left, box.right(), width);
  const auto [top, bottom] =
      covered(box.top, box.bottom(), cairo_image_surface_get_height(surface));
  cairo_surface_flush(surface);
  auto* pixels = reinterpret_cast<Colour*>(cairo_image_surface_get_data(surface));
  for (std::ptrdiff_t row = top; row < bottom; ++row) {
    std::fill(pixels + row * width + left, pixels + row * width + right, colour | opaque);
  }
  cairo_surface_mark_dirty(surface);
}

void Drawing::outline(const Box& box, Colour colour) {
  for (const double top : {box.top - 1, box.bottom()})
    fill({box.left - 1, top, box.width + 2, 1}, colour);
  for (const double left : {box.left - 1, box.right()})
    fill({left, box.top, 1, box.height}, colour);
}

void Drawing::arrow(double x, double y, double size, Colour colour) {
  use(colour);
  cairo_move_to(cairo_.get(), x + size * 0.6, y);
  cairo_line_to(cairo_.get(), x - size * 0.4, y - size * 0.4);
  cairo_line_to(cairo_.get(), x - size * 0.15, y);
  cairo_line_to(cairo_.get(), x - size * 0.4, y + size * 0.4);
  cairo_fill(cairo_.get());
}

void Drawing::text(double x, double y, const std::string& words, const Lettering& lettering) {
  cairo_t* cairo = cairo_.get();
  const std::string shown = drawable(cairo, words);
  use(lettering.colour);
  cairo_select_font_face(cairo, "sans-serif", CAIRO_FONT_SLANT_NORMAL,
                         lettering.bold ? CAIRO_FONT_WEIGHT_BOLD : CAIRO_FONT_WEIGHT_NORMAL);
  cairo_set_font_size(cairo, lettering.size);
  cairo_text_extents_t extents{};
  cairo_text_extents(cairo, shown.c_str(), &extents);
  cairo_move_to(cairo, std::round(x - lettering.anchor * extents.x_advance), std::round(y));
  cairo_show_text(cairo, shown.c_str());
  cairo_new_path(cairo);
}

// Uses libpng directly, since Cairo's PNG writer cannot trade compression for speed.
std::string Drawing::png() const {
  cairo_surface_t* surface = cairo_get_target(cairo_.get());
  cairo_surface_flush(surface);
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(cairo_image_surface_get_width(surface)),
                  .height = static_cast<png_uint_32>(cairo_image_surface_get_height(surface)),
                  .format = PNG_FORMAT_BGRA,
                  .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  const auto file = std::make_unique_for_overwrite<char[]>(size);
  if (cairo_status(cairo_.get()) != CAIRO_STATUS_SUCCESS ||
      png_image_write_to_memory(&image, file.get(), &size, 0, cairo_image_surface_get_data(surface),
                                0, nullptr) == 0) {
    throw ResourceExhausted("there is no memory for the picture");
  }
  return {file.get(), size};
}

Colour ramp(double position) {
  constexpr std::array<Colour, 4> stops{0x2f6bd0, 0x1fb0d6, 0x5fe0b0, 0xeaffd0};
  const double scaled = std::clamp(position, 0.0, 1.0) * (stops.size() - 1);
  const std::size_t low = std::min(static_cast<std::size_t>(scaled), stops.size() - 2);
  Colour colour = 0;
  for (const unsigned shift : {0U, 8U, 16U}) {
    const double mixed =
        std::lerp(channel(stops[low], shift), channel(stops[low + 1], shift), scaled - low);
    colour |= static_cast<Colour>(std::lround(mixed)) << shift;
  }
  return colour;
}

}  // namespace pillarize::cli

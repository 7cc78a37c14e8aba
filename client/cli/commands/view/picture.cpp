#include "picture.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "drawing.hpp"
#include "report/console.hpp"

namespace pillarize::cli {
namespace {

constexpr Colour page = 0x11151c;
constexpr Colour surround = 0x171c26;
constexpr Colour ground = 0x07090d;
constexpr Colour grid_line = 0x171d28;
constexpr Colour rule = 0x59657a;
constexpr Colour ink = 0xe8ecf2;
constexpr Colour faint_ink = 0x9aa5b6;
constexpr Colour off_grid = 0x566073;
constexpr Colour full = 0xff9d2e;
constexpr Colour over_cap = 0xff3d9a;

constexpr double margin = 28;
constexpr double title_height = 92;
constexpr double axis_width = 70;
constexpr double axis_height = 66;
constexpr double legend_width = 300;
constexpr double legend_height = 640;

/// Where the grid lies in the picture: x to the right, y up, both at one scale.
struct Map {
  /// The grid, and the same with a border for the points around it.
  Box grid;
  Box plot;
  double pixels_per_metre;
  double min_x;
  double min_y;

  Map(const ResolvedSpec& spec, int size) : min_x(spec.range[0]), min_y(spec.range[1]) {
    const double length = spec.grid_size[0] * spec.voxel_size[0];
    const double breadth = spec.grid_size[1] * spec.voxel_size[1];
    pixels_per_metre = size / std::max(length, breadth);
    // Cells of whole pixels come out all one size.
    if (const double cell = pixels_per_metre * spec.voxel_size[0]; cell >= 1) {
      pixels_per_metre = std::round(cell) / spec.voxel_size[0];
    }
    const double border = std::round(size * 0.06);
    grid = {axis_width + border, title_height + border, length * pixels_per_metre,
            breadth * pixels_per_metre};
    plot = {axis_width, title_height, grid.width + 2 * border, grid.height + 2 * border};
  }

  [[nodiscard]] double across(double x) const { return grid.left + (x - min_x) * pixels_per_metre; }
  [[nodiscard]] double down(double y) const {
    return grid.bottom() - (y - min_y) * pixels_per_metre;
  }
  [[nodiscard]] bool shows(double x, double y) const {
    return across(x) >= plot.left && across(x) < plot.right() - 1 && down(y) >= plot.top &&
           down(y) < plot.bottom() - 1;
  }
  /// 1, 2 or 5 times a power of ten, in metres, and at least 80 pixels.
  [[nodiscard]] double tick_step() const {
    const double least = 80 / pixels_per_metre;
    const double decade = std::pow(10, std::floor(std::log10(least)));
    for (const double factor : {1, 2, 5}) {
      if (factor * decade >= least) return factor * decade;
    }
    return 10 * decade;
  }
};

class View {
 public:
  View(const ResolvedSpec& spec, const Survey& found, int size)
      : spec_(spec),
        found_(found),
        map_(spec, size),
        drawing_(static_cast<int>(std::max(map_.plot.right() + legend_width + 2 * margin, 900.0)),
                 static_cast<int>(
                     std::max(map_.plot.bottom() + axis_height, title_height + legend_height)),
                 page) {
    for (const Survey::Cell& cell : found.cells)
      ramp_top_ = std::max<std::int64_t>(ramp_top_, cell.points);
    if (spec.max_points > 0) ramp_top_ = std::max<std::int64_t>(spec.max_points - 1, 1);
  }

  std::string png(const std::string& title, const Frame& frame) {
    draw_title(title);
    draw_axes();
    draw_points_off_grid(frame);
    draw_cells();
    drawing_.outline(map_.grid, rule);
    if (map_.shows(0, 0)) drawing_.arrow(map_.across(0), map_.down(0), 16, ink);
    draw_legend();
    return drawing_.png();
  }

 private:
  [[nodiscard]] bool is_full(const Survey::Cell& cell) const {
    return spec_.max_points > 0 && cell.points >= spec_.max_points;
  }
  [[nodiscard]] double ramp_position(double points) const {
    return ramp_top_ > 1 ? std::log(points) / std::log(ramp_top_) : 0;
  }

  void draw_title(const std::string& name) {
    drawing_.text(axis_width, 42, name, {.colour = ink, .size = 24, .bold = true});
    drawing_.text(axis_width, 70,
                  fmt::format("{} cells of {} m   \u00b7   z from {:g} to {:g} m",
                              fmt::join(spec_.grid_size, " \u00d7 "),
                              fmt::format("{:g}", fmt::join(spec_.voxel_size, " \u00d7 ")),
                              spec_.range[2], spec_.range[5]),
                  {faint_ink, 16});
  }

  void draw_axes() {
    const Box& plot = map_.plot;
    const Box& grid = map_.grid;
    drawing_.fill(plot, surround);
    drawing_.fill(grid, ground);
    const double step = map_.tick_step();
    const auto each_tick = [&](double from, double pixels, const auto& draw) {
      const double first = std::ceil(from / step);
      for (int i = 0;
           i <= pixels / 80 && ((first + i) * step - from) * map_.pixels_per_metre <= pixels; ++i) {
        draw((first + i) * step + 0.0);
      }
    };
    each_tick(map_.min_x, grid.width, [&](double x) {
      drawing_.fill({map_.across(x), grid.top, 1, grid.height}, grid_line);
      drawing_.fill({map_.across(x), plot.bottom(), 1, 6}, rule);
      drawing_.text(map_.across(x), plot.bottom() + 24, fmt::format("{:.8g}", x),
                    {faint_ink, 15, 0.5});
    });
    each_tick(map_.min_y, grid.height, [&](double y) {
      drawing_.fill({grid.left, map_.down(y), grid.width, 1}, grid_line);
      drawing_.fill({plot.left - 6, map_.down(y), 6, 1}, rule);
      drawing_.text(plot.left - 11, map_.down(y) + 5, fmt::format("{:.8g}", y), {faint_ink, 15, 1});
    });
    drawing_.text(plot.left + plot.width / 2, plot.bottom() + 50, "x (m)", {faint_ink, 15, 0.5});
    drawing_.text(plot.left - 11, plot.top + 12, "y (m)", {faint_ink, 15, 1});
  }

  void draw_points_off_grid(const Frame& frame) {
    for_each_chunk(spec_, frame, [&](const Points& chunk, std::size_t first) {
      for (std::size_t i = 0; i < chunk.size(); ++i) {
        const float* point = chunk[i];
        if (found_.cell_of_point[first + i] < 0 && map_.shows(point[0], point[1])) {
          drawing_.fill({map_.across(point[0]), map_.down(point[1]), 1, 1}, off_grid);
        }
      }
    });
  }

  /// Where cells share a pixel, as layers do, the one that lost most shows.
  void draw_cells() {
    std::vector<Survey::Cell> cells = found_.cells;
    std::ranges::sort(cells, {},
                      [](const Survey::Cell& cell) { return std::pair(!cell.kept, cell.points); });
    const auto& size = spec_.voxel_size;
    for (const Survey::Cell& cell : cells) {
      const Box box{map_.across(map_.min_x + cell.index[0] * size[0]),
                    map_.down(map_.min_y + (cell.index[1] + 1) * size[1]),
                    size[0] * map_.pixels_per_metre, size[1] * map_.pixels_per_metre};
      drawing_.fill(box, !cell.kept      ? over_cap
                         : is_full(cell) ? full
                                         : ramp(ramp_position(cell.points)));
    }
  }

  void draw_legend() {
    const Stats& stats = found_.stats;
    const double left = map_.plot.right() + margin;
    double y = map_.plot.top + 14;
    const auto heading = [&](const std::string& words) {
      drawing_.text(left, y, words, {.colour = ink, .size = 17, .bold = true});
      y += 30;
    };
    const auto entry = [&](std::optional<Colour> colour, const std::string& words,
                           std::int64_t count) {
      if (colour) drawing_.fill({left, y - 13, 14, 14}, *colour);
      drawing_.text(left + 24, y, words, {faint_ink});
      drawing_.text(left + legend_width, y, grouped(count), {count > 0 ? ink : rule, 15, 1});
      y += 26;
    };

    heading("Points in a pillar");
    draw_ramp({left, y - 14, legend_width, 14});
    y += 66;
    heading("Pillars");
    const auto full_pillars =
        std::ranges::count_if(found_.cells, [&](auto& cell) { return cell.kept && is_full(cell); });
    entry(ramp(0.4), "with room", found_.pillars - full_pillars);
    if (spec_.max_points > 0) {
      entry(full, "full, at " + grouped(spec_.max_points), full_pillars);
      entry(over_cap, "dropped, over " + grouped(spec_.max_pillars),
            stats.pillars_found - found_.pillars);
    }
    y += 22;
    heading(counted(stats.points, "point"));
    entry(ramp(0.4), "kept", stats.kept);
    entry(full, "dropped: pillar full", stats.over_max_points);
    entry(over_cap, "dropped: too many pillars", stats.over_max_pillars);
    entry(off_grid, "dropped: out of range", stats.out_of_range);
    entry(off_grid, "dropped: too close", stats.too_close);
    entry(std::nullopt, "dropped: not finite", stats.non_finite);
    draw_key(left, y + 22);
  }

  void draw_ramp(const Box& bar) {
    for (int i = 0; i < bar.width; ++i)
      drawing_.fill({bar.left + i, bar.top, 1, bar.height}, ramp(i / (bar.width - 1)));
    const auto label = [&](std::int64_t points, double anchor) {
      drawing_.text(bar.left + ramp_position(points) * bar.width, bar.bottom() + 20,
                    grouped(points), {faint_ink, 15, anchor});
    };
    label(1, 0);
    const std::int64_t factor = ramp_top_ > 64 ? 10 : 2;
    for (std::int64_t points = factor; ramp_top_ > 1 && ramp_position(points) < 0.85;
         points *= factor)
      label(points, 0.5);
    if (ramp_top_ > 1) label(ramp_top_, 1);
  }

  void draw_key(double left, double y) {
    drawing_.arrow(left + 6, y - 5, 16, ink);
    drawing_.text(left + 24, y, "origin, facing +x", {faint_ink});
    drawing_.outline({left + 1, y + 14, 12, 12}, rule);
    drawing_.text(left + 24, y + 26, "the grid's range", {faint_ink});
    const double step = map_.tick_step();
    const Box bar{left, y + 70, step * map_.pixels_per_metre, 3};
    drawing_.fill(bar, ink);
    for (const double end : {bar.left, bar.right() - 2})
      drawing_.fill({end, bar.top - 7, 2, 10}, ink);
    drawing_.text(bar.right() + 10, bar.bottom(), fmt::format("{:g} m", step), {ink});
  }

  const ResolvedSpec& spec_;
  const Survey& found_;
  Map map_;
  Drawing drawing_;
  std::int64_t ramp_top_ = 1;
};

std::string draw(const std::string& title, const ResolvedSpec& spec, const Frame& frame,
                 const Survey& found, int size) {
  return View(spec, found, size).png(title, frame);
}

}  // namespace

extern "C" const Picture pillarize_module{draw};

}  // namespace pillarize::cli

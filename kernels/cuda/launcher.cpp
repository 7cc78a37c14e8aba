#include "cuda/launcher.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/storage.hpp"

namespace pillarize::cuda {
namespace {

/// Frames share a launch up to this many points, which keeps its traffic in the L2 cache.
constexpr std::uint32_t points_per_launch = 1U << 20U;
/// A lane should have no more than this to write of its pillar's row.
constexpr std::uint32_t row_bytes_per_lane = 160;

constexpr std::size_t hashed_slot_bytes = sizeof(Entry) + sizeof(std::uint64_t);

/// A dense table spares an atomic for each group. It may take 8 MB a frame, where the points earn
/// it.
bool is_dense(const Grid& grid, std::size_t frames, std::size_t points) {
  return grid.key_bits <= 19 &&
         frames << grid.key_bits <= std::max<std::size_t>(1 << 20, 4 * points);
}

/// A launch lasts as long as its longest chain of collisions, so the table is as empty as it can be
/// with the whole workspace within 64 bytes a point and 16 MB.
std::size_t hashed_slots(std::size_t points) {
  constexpr std::size_t spare = 64 - sizeof(Group) - sizeof(Pillar) - sizeof(Marks) / 32;
  static_assert(spare > hashed_slot_bytes);
  return std::min(16 * points + 1, (spare * points + (11U << 20U)) / hashed_slot_bytes);
}

/// Which of `kernel_fields` suits the format.
std::uint32_t kernel_for(const Format& format) {
  const bool has_own = std::ranges::count(kernel_fields, format.fields) != 0;
  return has_own && format.planes_in_order && !format.needs_distances ? format.fields : 0;
}

EmitSpace emit_space(const Format& format, bool planes_in_registers) {
  const bool is_mean = format.rows == Rows::mean;
  const std::uint32_t summed = is_mean ? format.fields : 3;
  const std::uint32_t planes = planes_in_registers ? summed : format.fields + derived_planes;
  EmitSpace space{.slots = planes * EmitSpace::pitch * 4};
  space.means = std::max<std::uint32_t>(sizeof(OrderSpace),
                                        space.slots + (is_mean ? 0 : 32 * format.slot_bytes));
  space.bytes = space.means + 32 * 4 * summed;
  return space;
}

std::uint32_t tiles_in(const Batch& batch, std::uint32_t frame) {
  return (batch.points_in(frame) + 31) / 32;
}

std::uint32_t last_class(const Format& format) {
  const std::uint32_t lanes = (format.row_bytes + row_bytes_per_lane - 1) / row_bytes_per_lane;
  return 5 - std::bit_width(std::clamp(lanes, 1U, 32U) - 1);
}

}  // namespace

/// The frames of one launch, and the memory that it needs.
struct Launcher::Slice {
  std::uint32_t first_frame, end_frame;
  std::uint32_t points;
  std::span<const Source> sources;
  std::span<const FieldSource> fields;
  std::span<const Matrix> transforms;

  std::uint32_t blocks, warps, tiles_per_block, shared_bytes;
  bool marks_in_shared;
  bool dense;
  std::size_t slots;

  /// Offsets into the scratch memory, which starts with the groups.
  std::size_t pillars_at, marks_at, tables_at;
  WorkspaceSize size;

  void choose_tables(const Batch& batch, std::size_t fields_each) {
    sources = std::span(batch.sources)
                  .first(batch.starts[end_frame].source)
                  .subspan(batch.starts[first_frame].source);
    if (sources.empty()) return;
    fields = std::span(batch.fields)
                 .first(sources.back().first_field + fields_each)
                 .subspan(sources.front().first_field);
    for (const Source& source : sources) {
      if (source.transform == Source::no_transform) continue;
      const Matrix* matrix = &batch.transforms[source.transform];
      transforms = {transforms.empty() ? matrix : transforms.data(), matrix + 1};
    }
  }

  [[nodiscard]] std::size_t table_bytes() const {
    return sources.size_bytes() + fields.size_bytes() + transforms.size_bytes();
  }
};

Launcher::Launcher(int device) : workspaces_(device) {
  const Gpu gpu = query_gpu(device);
  blocks_ = std::min(gpu.multiprocessors, most_blocks);
  dynamic_shared_bytes_ = gpu.shared_bytes;
  for (const std::uint32_t fields : kernel_fields) {
    const cudaFuncAttributes kernel = allow_all_shared_memory(voxelize_kernel(fields), gpu);
    dynamic_shared_bytes_ =
        std::min<std::uint32_t>(dynamic_shared_bytes_, kernel.maxDynamicSharedSizeBytes);
  }
}

Launcher::Slice Launcher::slice_from(const Plan& plan, const Batch& batch,
                                     std::uint32_t frame) const {
  // Each frame leaves part of a block idle, so there are several blocks to a frame.
  const std::uint32_t last =
      std::min(batch.frames(), frame + std::clamp(blocks_ / 4, 1U, most_frames));
  Slice slice{.first_frame = frame, .end_frame = frame};
  std::size_t tiles = 0;
  do {
    tiles += tiles_in(batch, slice.end_frame);
    slice.points += batch.points_in(slice.end_frame++);
  } while (slice.end_frame < last &&
           slice.points + batch.points_in(slice.end_frame) <= points_per_launch);
  slice.choose_tables(batch, plan.format.fields);

  const std::size_t points = slice.points;
  const std::size_t frames = slice.end_frame - frame;
  const std::uint32_t warp_bytes = launch_.emit_space.bytes;
  // Few points get few warps, which start and meet sooner. A fixed shape is work for all of them.
  const bool fills_gpu = plan.format.fixed_shape;
  slice.blocks = fills_gpu ? blocks_ : std::min<std::size_t>(blocks_, tiles + frames);
  slice.tiles_per_block =
      std::max<std::size_t>(1, (tiles + slice.blocks - frames) / (slice.blocks - frames + 1));
  const std::uint32_t turns_per_tile = std::max(8U, 32U >> launch_.last_class);
  slice.warps = std::min({dynamic_shared_bytes_ / warp_bytes, most_warps,
                          fills_gpu ? most_warps : turns_per_tile * slice.tiles_per_block});
  const std::size_t marks_bytes = slice.tiles_per_block * sizeof(Marks);
  slice.marks_in_shared = marks_bytes <= dynamic_shared_bytes_;
  slice.shared_bytes =
      std::max<std::size_t>(slice.warps * warp_bytes, slice.marks_in_shared ? marks_bytes : 0);

  slice.dense = is_dense(plan.grid, frames, points);
  slice.slots = slice.dense ? frames << plan.grid.key_bits : hashed_slots(points);
  slice.size.zeroed =
      sizeof(Exchange) + slice.slots * (slice.dense ? sizeof(Entry) : hashed_slot_bytes);
  slice.pillars_at = round_up(points * sizeof(Group), 256);
  slice.marks_at = slice.pillars_at + round_up(points * sizeof(Pillar), 256);
  slice.tables_at = slice.marks_at + (slice.marks_in_shared ? 0 : slice.blocks * marks_bytes);
  slice.size.scratch = slice.tables_at + slice.table_bytes();
  return slice;
}

void Launcher::deal_blocks(const Batch& batch, const Slice& slice) {
  Launch& launch = launch_;
  launch.frames = slice.end_frame - slice.first_frame;
  launch.first_frame = slice.first_frame;
  launch.tiles_per_block = slice.tiles_per_block;
  launch.tiles_per_warp = slice.tiles_per_block / slice.warps;
  launch.spare_tiles = slice.tiles_per_block % slice.warps;
  launch.blocks_per_tile = ((std::uint64_t{1} << 44U) - 1) / slice.tiles_per_block + 1;
  const std::uint32_t first_source = batch.starts[slice.first_frame].source;
  std::uint32_t block = 0;
  for (std::uint32_t i = 0; i < launch.frames; ++i) {
    const std::uint32_t frame = slice.first_frame + i;
    launch.slices[i] = {block, batch.starts[frame].source - first_source, batch.points_in(frame),
                        batch.starts[frame].point};
    std::fill(launch.frame_of_block + block, launch.frame_of_block + slice.blocks, i);
    block += (tiles_in(batch, frame) + slice.tiles_per_block - 1) / slice.tiles_per_block;
  }
  launch.slices[launch.frames] = {slice.blocks, static_cast<std::uint32_t>(slice.sources.size()), 0,
                                  0};
}

void Launcher::describe_clouds(const Batch& batch, const Slice& slice, std::byte* upload_to,
                               cudaStream_t stream) {
  Tables& tables = launch_.tables;
  tables.sources = slice.sources.size();
  tables.fields_at = slice.sources.size_bytes();
  tables.transforms_at = tables.fields_at + slice.fields.size_bytes();
  tables.bytes = slice.table_bytes();
  const bool is_inline = tables.bytes <= Tables::inline_bytes;
  tables.uploaded = is_inline ? nullptr : upload_to;
  if (!is_inline) tables_.resize(tables.bytes);
  std::byte* const bytes = is_inline ? launch_.inline_tables : tables_.data();

  std::byte* next = bytes;
  for (Source source : slice.sources) {
    source.frame -= slice.first_frame;
    const FrameSlice& frame = launch_.slices[source.frame];
    source.first_point += frame.first_block * slice.tiles_per_block * 32 - frame.map_offset;
    source.first_field -= slice.fields.data() - batch.fields.data();
    if (source.transform != Source::no_transform) {
      source.transform -= slice.transforms.data() - batch.transforms.data();
    }
    std::memcpy(next, &source, sizeof source);
    next += sizeof source;
  }
  std::ranges::copy(std::as_bytes(slice.fields), bytes + tables.fields_at);
  std::ranges::copy(std::as_bytes(slice.transforms), bytes + tables.transforms_at);
  if (!is_inline) upload(bytes, tables.bytes, upload_to, stream);
}

void Launcher::enqueue(const Plan& plan, const Batch& batch, const Buffers& out,
                       std::size_t row_limit, cudaStream_t stream) {
  if (batch.frames() == 0) return;
  Launch& launch = launch_;
  launch.grid = plan.grid;
  launch.format = plan.format;
  const std::uint32_t fields = kernel_for(plan.format);
  launch.emit_space = emit_space(plan.format, fields != 0);
  launch.last_class = last_class(plan.format);
  launch.row_limit = row_limit;
  std::ranges::copy(plan.planes, launch.planes);
  launch.voxels = out.voxels.data();
  launch.coords = out.coords.data();
  launch.num_points = out.num_points.data();
  launch.point_to_pillar = out.point_to_pillar.data();

  WorkspaceSize size;
  for (std::uint32_t frame = 0; frame < batch.frames();) {
    const Slice slice = slice_from(plan, batch, frame);
    size = {std::max(size.zeroed, slice.size.zeroed), std::max(size.scratch, slice.size.scratch)};
    frame = slice.end_frame;
  }
  const Workspace& workspace = workspaces_.find(size, stream);
  std::byte* const scratch = workspace.scratch();
  launch.exchange = reinterpret_cast<Exchange*>(workspace.zeroed());
  launch.entries = reinterpret_cast<Entry*>(launch.exchange + 1);
  launch.groups = reinterpret_cast<Group*>(scratch);

  for (std::uint32_t frame = 0; frame < batch.frames();) {
    const Slice slice = slice_from(plan, batch, frame);
    launch.slots = slice.slots;
    launch.keys =
        slice.dense ? nullptr : reinterpret_cast<std::uint64_t*>(launch.entries + slice.slots);
    launch.pillars = reinterpret_cast<Pillar*>(scratch + slice.pillars_at);
    launch.marks =
        slice.marks_in_shared ? nullptr : reinterpret_cast<Marks*>(scratch + slice.marks_at);
    launch.num_pillars = &out.num_pillars[frame];
    launch.stats = out.stats.empty() ? nullptr : &out.stats[frame];
    deal_blocks(batch, slice);
    describe_clouds(batch, slice, scratch + slice.tables_at, stream);
    void* argument = &launch;
    check(cudaLaunchCooperativeKernel(voxelize_kernel(fields), slice.blocks, 32 * slice.warps,
                                      &argument, slice.shared_bytes, stream),
          "starting to voxelize");
    frame = slice.end_frame;
  }
}

}  // namespace pillarize::cuda

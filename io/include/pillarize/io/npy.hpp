#pragma once

#include <filesystem>

#include "pillarize/io/file.hpp"
#include "pillarize/tensor.hpp"

namespace pillarize::io {

/// A numeric .npy of any byte and memory order, as a little-endian tensor in C order. A scalar gets
/// the shape [1], and a byte string becomes its uint8 characters. Throws InvalidArgument.
Tensor parse_npy(const Bytes& file);
Tensor read_npy(const std::filesystem::path& path);

/// Writes a host tensor, atomically.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace pillarize::io

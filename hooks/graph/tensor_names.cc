#include "hooks/graph/tensor_names.h"

#include <algorithm>

#include "buffer/os/kernel_copier.h"
#include "hooks/process/monitor.h"

namespace tfmon {
namespace {

bool IsNamedByNumber(const abi::Tensor& tensor) {
  const std::string_view name = tensor.name != nullptr ? tensor.name : "";
  return !name.empty() && name.find_first_not_of("0123456789") == std::string_view::npos;
}

}  // namespace

void ReadTensorNames(const Graph& graph) {
  ModelState& model = *graph.interpreter->model;
  Description& description = model.descriptions[graph.index];
  const std::span<const abi::Tensor> tensors = graph.reader.Tensors();
  if (model.is_shared || !description.tensor_names.empty() ||
      !HasRoomFor(tensors.size() * sizeof(BlobId))) {
    return;
  }
  description.has_numbered_tensor = std::any_of(tensors.begin(), tensors.end(), IsNamedByNumber);
  description.tensor_names.reserve(tensors.size());
  for (const abi::Tensor& tensor : tensors) {
    // Only the export to Model Explorer names constants, and only beside a numbered tensor.
    const bool is_needed =
        tensor.allocation_type != abi::kConstant || description.has_numbered_tensor;
    description.tensor_names.push_back(
        is_needed && tensor.name != nullptr ? g_recorder.catalog.InternName(tensor.name) : 0);
  }
}

BlobId NameOfTensor(const Graph& graph, int index) {
  const abi::Tensor* tensor = graph.reader.TensorAt(index);
  if (tensor == nullptr || tensor->name == nullptr) return 0;
  const std::vector<BlobId>& names =
      graph.interpreter->model->descriptions[graph.index].tensor_names;
  const bool is_read =
      index < std::ssize(names) && (names[index] != 0 || tensor->allocation_type != abi::kConstant);
  return is_read ? names[index] : NameInModel(graph, tensor->name);
}

BlobId NameInModel(const Graph& graph, const char* text) {
  if (graph.interpreter->model->is_shared) return 0;
  return g_recorder.catalog.Intern(KernelCopier().ReadText(text, Catalog::kMaxNameBytes));
}

}  // namespace tfmon

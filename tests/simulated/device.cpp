// Gives a CPU build of torch a device type whose tensors lie in host memory and pass through torch's own dispatcher.
#include <ATen/EmptyTensor.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/detail/HPUHooksInterface.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/detail/XPUHooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <bitset>

namespace {

using namespace at;
using std::optional;

DeviceType device_type;
DispatchKey dispatch_key;
int device_count;
thread_local int current_index = 0;
std::bitset<64> contexts;  // the devices that this process has taken memory on

struct Guard : c10::impl::DeviceGuardImplInterface {
  DeviceType type() const override { return device_type; }
  DeviceIndex deviceCount() const noexcept override { return device_count; }
  Device getDevice() const override { return Device(device_type, current_index); }
  void setDevice(Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(Device device) const noexcept override {
    if (device.has_index()) current_index = device.index();
  }
  Device exchangeDevice(Device device) const override {
    Device before = getDevice();
    setDevice(device);
    return before;
  }
  // Autograd asks for these. There is one stream, and every operation is done when it returns.
  Stream getStream(Device device) const noexcept override { return Stream(Stream::DEFAULT, device); }
  Stream exchangeStream(Stream stream) const noexcept override { return getStream(stream.device()); }
  void record(void**, const Stream&, const DeviceIndex, const c10::EventFlag) const override {}
  void block(void*, const Stream&) const override {}
};

struct HostMemory : Allocator {
  DataPtr allocate(size_t bytes) override {
    TORCH_CHECK(current_index < device_count, "invalid device ordinal");
    contexts.set(current_index);
    void* data = malloc(bytes + 1);
    return {data, data, &free, Device(device_type, current_index)};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
} memory;

// What torch asks of a build in order to name its accelerator. Not every version asks all of it.
template <class Interface>
struct Hooks : Interface {
  void init() const {}
  bool isBuilt() const { return true; }
  bool isAvailable() const { return true; }
  bool hasCUDA() const { return true; }
  bool hasHPU() const { return true; }
  bool hasXPU() const { return true; }
  bool hasPrimaryContext(DeviceIndex index) const { return contexts[index]; }
};

Tensor empty_on_device(IntArrayRef size, optional<ScalarType> dtype, optional<Layout>, optional<Device> device,
                       optional<bool>, optional<MemoryFormat> format) {
  c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(size, &memory, DispatchKeySet(dispatch_key), dtype_or_default(dtype), format);
}

Tensor strided_on_device(IntArrayRef size, IntArrayRef stride, optional<ScalarType> dtype, optional<Layout>,
                         optional<Device> device, optional<bool>) {
  c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(size, stride, &memory, DispatchKeySet(dispatch_key), dtype_or_default(dtype));
}

Tensor on_host(const Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.options().device(kCPU));
}

Tensor& copy_into(Tensor& target, const Tensor& source, bool) {
  on_host(target).copy_(on_host(source));
  return target;
}

Tensor copy_resized(const Tensor& source, const Tensor& target) {
  if (target.sizes() != source.sizes()) {
    target.set_data(empty_on_device(source.sizes(), target.scalar_type(), {}, target.device(), {}, {}));
  }
  on_host(target).copy_(on_host(source));
  return target;
}

void compute_on_host(const c10::OperatorHandle& operation, torch::jit::Stack* stack) {
  native::cpu_fallback(operation, stack);
}

void become(DeviceType type, DispatchKey key) {
  device_type = type;
  dispatch_key = key;
  c10::impl::DeviceGuardImplRegistrar(type, new Guard);
}

template <class Interface, class Registry>
void add_hooks(Registry* registry, const char* name) {
  registry->Register(name, [](auto...) { return std::unique_ptr<Interface>(new Hooks<Interface>); });
}

}  // namespace

extern "C" {

// It must run before torch is imported, which looks for hooks once. What it registers is never freed.
void install(const char* name, int count) {
  std::string kind = name;
  device_count = count;
  if (kind == "cuda") {
    become(kCUDA, DispatchKey::CUDA);
    add_hooks<CUDAHooksInterface>(CUDAHooksRegistry(), "CUDAHooks");
  } else if (kind == "xpu") {
    become(kXPU, DispatchKey::XPU);
    add_hooks<XPUHooksInterface>(XPUHooksRegistry(), "XPUHooks");
  } else if (kind == "hpu") {
    become(kHPU, DispatchKey::HPU);
    add_hooks<HPUHooksInterface>(HPUHooksRegistry(), "HPUHooks");
  } else if (kind == "xla") {
    become(kXLA, DispatchKey::XLA);
  } else {
    become(kPrivateUse1, DispatchKey::PrivateUse1);
    RegisterPrivateUse1HooksInterface(new Hooks<PrivateUse1HooksInterface>);
  }
  auto& aten = *new torch::Library(torch::Library::IMPL, "aten", dispatch_key, __FILE__, __LINE__);
  aten.impl("empty.memory_format", empty_on_device);
  aten.impl("empty_strided", strided_on_device);
  aten.impl("copy_", copy_into);
  aten.impl("_copy_from_and_resize", copy_resized);
  aten.impl("as_strided", native::as_strided_tensorimpl);
  aten.impl("view", native::view);
  auto& rest = *new torch::Library(torch::Library::IMPL, "_", dispatch_key, __FILE__, __LINE__);
  rest.fallback(torch::CppFunction::makeFromBoxedFunction<&compute_on_host>());
}

int get_index() { return current_index; }
void set_index(int index) { current_index = index; }
void open_context(int index) { contexts.set(index); }
bool has_context(int index) { return contexts[index]; }

}

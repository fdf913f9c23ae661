// The least that recording with shapes can cost: PyTorch gathers each op's inputs and outputs, for nobody.
#include <ATen/record_function.h>

static at::CallbackHandle handle;

extern "C" __attribute__((visibility("default"))) void add_callback()
{
    auto on_start = [](const at::RecordFunction &) { return std::unique_ptr<at::ObserverContext>(); };
    auto on_end = [](const at::RecordFunction &, at::ObserverContext *) {};
    handle = at::addGlobalCallback(at::RecordFunctionCallback(on_start, on_end).needsInputs(true).needsOutputs(true));
}

extern "C" __attribute__((visibility("default"))) void remove_callback()
{
    at::removeCallback(handle);
}

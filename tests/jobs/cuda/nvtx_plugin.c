/* A second shared object, with NVTX state of its own. */
#include <nvtx3/nvToolsExt.h>

__attribute__((visibility("default"))) int plugin_push(void);

int plugin_push(void)
{
    nvtxEventAttributes_t event = {.version = NVTX_VERSION,
                                   .size = sizeof event,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = "from the plugin"};
    nvtxDomainRangePushEx(nvtxDomainCreateA("net"), &event);
    return nvtxRangePushEx(&event);
}

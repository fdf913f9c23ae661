/* NVTX's functions. Each shared object that uses NVTX has its own table of them, and asks us to fill it. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <tracetool/adapter.h>

#include "adapters/nvtx/names.h"
#include "adapters/nvtx/stacks.h"
#include "adapters/nvtx/threads.h"
#include "base/vec.h"

/* A handle is a number, of a domain or of a name, so there is nothing to free and none can dangle. */
static void *handle_of(uint32_t number)
{
    return (void *)(uintptr_t)number; /* NOLINT(performance-no-int-to-ptr) */
}

static uint32_t domain_of(nvtxDomainHandle_t handle)
{
    return (uint32_t)TT_MIN((uintptr_t)handle, TT_NVTX_DOMAINS - 1);
}

/* These three give zero when nothing is being recorded. */

static tt_name of_text(uint32_t domain, const char *message)
{
    if (!tt_recording())
        return (tt_name){0};
    tt_nvtx_adopt_name();
    return tt_nvtx_name(domain, message);
}

static tt_name of_wide(uint32_t domain, const wchar_t *message)
{
    tt_nvtx_text room;
    return tt_recording() ? of_text(domain, tt_nvtx_narrow(message, &room)) : (tt_name){0};
}

static tt_name of_event(uint32_t domain, const nvtxEventAttributes_t *event)
{
    /* `size` needs no test: the struct has had these fields since its first version. */
    if (!event || !tt_recording())
        return of_text(domain, NULL);
    if (event->messageType == NVTX_MESSAGE_TYPE_UNICODE)
        return of_wide(domain, event->message.unicode);
    if (event->messageType != NVTX_MESSAGE_TYPE_REGISTERED || !event->message.registered)
        return of_text(domain, event->messageType == NVTX_MESSAGE_TYPE_ASCII ? event->message.ascii : NULL);
    tt_nvtx_adopt_name();
    return (tt_name){(uint32_t)(uintptr_t)event->message.registered};
}

static void mark(tt_name name)
{
    if (name.id)
        tt_mark(name);
}

static nvtxRangeId_t start(tt_name name)
{
    return name.id ? tt_emit_task_scope_begin(name, UINT64_MAX).id : 0;
}

static void mark_ex(const nvtxEventAttributes_t *event)
{
    mark(of_event(0, event));
}

static void mark_a(const char *message)
{
    mark(of_text(0, message));
}

static void mark_w(const wchar_t *message)
{
    mark(of_wide(0, message));
}

static nvtxRangeId_t start_ex(const nvtxEventAttributes_t *event)
{
    return start(of_event(0, event));
}

static nvtxRangeId_t start_a(const char *message)
{
    return start(of_text(0, message));
}

static nvtxRangeId_t start_w(const wchar_t *message)
{
    return start(of_wide(0, message));
}

static void end(nvtxRangeId_t range)
{
    tt_span_end((tt_span){range});
}

static int push_ex(const nvtxEventAttributes_t *event)
{
    return tt_nvtx_push(0, of_event(0, event));
}

static int push_a(const char *message)
{
    return tt_nvtx_push(0, of_text(0, message));
}

static int push_w(const wchar_t *message)
{
    return tt_nvtx_push(0, of_wide(0, message));
}

static int pop(void)
{
    return tt_nvtx_pop(0);
}

static void name_thread_w(uint32_t thread, const wchar_t *name)
{
    tt_nvtx_text room;
    tt_nvtx_name_thread(thread, name ? tt_nvtx_narrow(name, &room) : NULL);
}

static void domain_mark(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    mark(of_event(domain_of(domain), event));
}

static nvtxRangeId_t domain_start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    return start(of_event(domain_of(domain), event));
}

static void domain_end(nvtxDomainHandle_t domain, nvtxRangeId_t range)
{
    (void)domain;
    end(range);
}

static int domain_push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    return tt_nvtx_push(domain_of(domain), of_event(domain_of(domain), event));
}

static int domain_pop(nvtxDomainHandle_t domain)
{
    return tt_nvtx_pop(domain_of(domain));
}

static nvtxStringHandle_t register_a(nvtxDomainHandle_t domain, const char *text)
{
    return handle_of(tt_nvtx_name(domain_of(domain), text).id);
}

static nvtxStringHandle_t register_w(nvtxDomainHandle_t domain, const wchar_t *text)
{
    tt_nvtx_text room;
    return register_a(domain, tt_nvtx_narrow(text, &room));
}

static nvtxDomainHandle_t create_domain_a(const char *name)
{
    return handle_of(tt_nvtx_domain(name));
}

static nvtxDomainHandle_t create_domain_w(const wchar_t *name)
{
    tt_nvtx_text room;
    return create_domain_a(tt_nvtx_narrow(name, &room));
}

/* The conditional makes the compiler check the function against NVTX's declaration. */
#define ENTRY(module, call, function) \
    [NVTX_CBID_##module##_##call] = (NvtxFunctionPointer)(1 ? (function) : (__typeof__(nvtx##call) *)0)

static const NvtxFunctionPointer core[] = {
    ENTRY(CORE, MarkEx, mark_ex),
    ENTRY(CORE, MarkA, mark_a),
    ENTRY(CORE, MarkW, mark_w),
    ENTRY(CORE, RangeStartEx, start_ex),
    ENTRY(CORE, RangeStartA, start_a),
    ENTRY(CORE, RangeStartW, start_w),
    ENTRY(CORE, RangeEnd, end),
    ENTRY(CORE, RangePushEx, push_ex),
    ENTRY(CORE, RangePushA, push_a),
    ENTRY(CORE, RangePushW, push_w),
    ENTRY(CORE, RangePop, pop),
    ENTRY(CORE, NameOsThreadA, tt_nvtx_name_thread),
    ENTRY(CORE, NameOsThreadW, name_thread_w),
};

static const NvtxFunctionPointer core2[] = {
    ENTRY(CORE2, DomainMarkEx, domain_mark),         ENTRY(CORE2, DomainRangeStartEx, domain_start),
    ENTRY(CORE2, DomainRangeEnd, domain_end),        ENTRY(CORE2, DomainRangePushEx, domain_push),
    ENTRY(CORE2, DomainRangePop, domain_pop),        ENTRY(CORE2, DomainRegisterStringA, register_a),
    ENTRY(CORE2, DomainRegisterStringW, register_w), ENTRY(CORE2, DomainCreateA, create_domain_a),
    ENTRY(CORE2, DomainCreateW, create_domain_w),
};

/* NVTX makes the entries that are left alone do nothing. */
static bool fill(const NvtxExportTableCallbacks *callbacks, NvtxCallbackModule module,
                 const NvtxFunctionPointer *functions, size_t count)
{
    NvtxFunctionTable table = NULL;
    unsigned size = 0;
    if (!callbacks->GetModuleFunctionTable(module, &table, &size) || !table)
        return false;
    for (size_t i = 0; i < TT_MIN(count, size); i++)
        if (functions[i] && table[i])
            *table[i] = functions[i];
    return true;
}

/* NVTX calls it if NVTX_INJECTION64_PATH names the library. Nonzero is success. */
TT_API int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    if (!callbacks || callbacks->struct_size < sizeof *callbacks ||
        !fill(callbacks, NVTX_CB_MODULE_CORE, core, TT_COUNT(core)))
        return 0;
    fill(callbacks, NVTX_CB_MODULE_CORE2, core2, TT_COUNT(core2));
    return 1;
}

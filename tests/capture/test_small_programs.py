"""Ways of using the capture API that the model has to get right, each as a few lines of C."""

import os
import subprocess

import pytest

from support.tool import BUILD, ROOT, SANITIZED, rows, run

pytestmark = pytest.mark.skipif(SANITIZED, reason="the programs would have to be built with the sanitizer")

LIBRARY = [f"-I{ROOT}/capture/include", BUILD / "lib/libtracetool-capture.a", "-lz", "-pthread"]
RECORDING = os.environ | {"TRACETOOL_LOG": "logs.bin"}


def compile_c(source, output, *flags):
    subprocess.run(["cc", "-xc", "-", "-xnone", *flags, "-o", output], input=source, text=True, check=True)


def record(body):
    compile_c(f"#include <tracetool/capture.h>\nint main(void) {{ {body} }}", "program", *LIBRARY)
    subprocess.run(["./program"], env=RECORDING, check=True)


def cells(*args):
    return [tuple(row.values()) for row in rows(*args)]


def test_allocators_of_one_name_on_two_devices_are_two():
    record("""
        tt_name first = tt_define_allocator("caching", "cuda:0"), second = tt_define_allocator("caching", "cuda:1");
        tt_iter_start(1, NULL);
        tt_mem_alloc(first, 4096, 100);
        tt_mem_alloc(second, 4096, 300);
        tt_iter_end(1, NULL);""")
    assert cells("memmap", "--summary", "--columns", "used") == [("100",), ("300",)]
    assert cells("memmap", "--device", "cuda:1", "--columns", "origin,size") == [("4096", "300")]


@pytest.mark.parametrize("inner", [7, 50])
def test_a_main_iteration_goes_on_after_an_auxiliary_one_inside_it(inner):
    record(f"""
        tt_iter_opts check = {{.size = sizeof check, .auxiliary = true}};
        tt_iter_start(7, NULL);
        tt_iter_start({inner}, &check);
        tt_mark(tt_define_name("inside"));
        tt_iter_end({inner}, &check);
        tt_mark(tt_define_name("between"));
        tt_iter_end(TT_OPEN_STEP, NULL);
        tt_mark(tt_define_name("after"));""")
    assert cells("events", "--columns", "event,step")[2:] == [
        ("inside", str(inner)),
        ("end_iter", str(inner)),
        ("between", "7"),
        ("end_iter", "7"),
        ("after", ""),
    ]


def test_a_step_number_that_comes_again_is_reported():
    record("for (int i = 0; i < 5; i++) { tt_iter_start(i % 3, NULL); tt_iter_end(i % 3, NULL); }")
    assert "2 iterations used a step number again, starting with 0" in run("steps").stderr


def test_a_map_is_kept_when_its_options_have_no_size():
    record("""
        tt_chunk chunk = {4096, 64, tt_define_allocator("pool", NULL), true};
        tt_iter_start(1, NULL);
        tt_iter_end(1, &(tt_iter_opts){.chunks = &chunk, .chunk_count = 1});""")
    assert cells("memmap", "--columns", "allocator,origin,size,in_use") == [("pool", "4096", "64", "1")]


def test_phases_never_take_another_columns_name():
    record("""
        tt_op_phase(tt_define_op("a", "A"), tt_define_phase("step_"));
        tt_op_phase(tt_define_op("a", "A"), tt_define_phase("step"));""")
    assert run("pivot").stdout.startswith(b"sess,step,name,op,kernel,step_,step__\n")


def test_a_thread_may_outlive_a_plugin_that_recorded_on_it():
    plugin = '#include <tracetool/capture.h>\nvoid work(void) { tt_mark(tt_define_name("worked")); }'
    compile_c(plugin, "plugin.so", "-shared", "-fPIC", *LIBRARY)
    host = """
        #include <dlfcn.h>
        #include <pthread.h>
        static void *use(void *unused) {
            void *plugin = dlopen("./plugin.so", RTLD_NOW);
            ((void (*)(void))dlsym(plugin, "work"))();
            dlclose(plugin);
            return unused;
        }
        int main(void) { pthread_t thread; pthread_create(&thread, 0, use, 0); return pthread_join(thread, 0); }"""
    compile_c(host, "host", "-pthread", "-ldl")
    subprocess.run(["./host"], env=RECORDING, check=True)
    assert cells("events", "--columns", "event") == [("worked",)]

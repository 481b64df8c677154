/* Programs that live in the loader, the allocator and the C++ runtime. */
#include "work.h"

#include <atomic>
#include <csetjmp>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <stdexcept>
#include <string>
#include <tacho.h>
#include <thread>
#include <vector>

static void load_and_unload()
{
    void *library = dlopen("libresolv.so.2", RTLD_NOW);
    REQUIRE(library != nullptr && dlclose(library) == 0);
}

static void list_modules()
{
    REQUIRE(dl_iterate_phdr([](dl_phdr_info *, size_t, void *) { return 0; }, nullptr) == 0);
}

static void walk_stack()
{
    void *frames[16];
    REQUIRE(backtrace(frames, 16) > 1);
}

static NOINLINE void throw_from_zone()
{
    TACHO_ZONE("thrower");
    throw std::runtime_error(std::string(100, 'x'));
}

static void throw_and_catch()
{
    try {
        throw_from_zone();
    } catch (const std::runtime_error &) {
        return;
    }
    REQUIRE(false);
}

static void churn()
{
    std::vector<std::thread> threads;
    for (auto step : {load_and_unload, load_and_unload, list_modules, walk_stack, throw_and_catch})
        threads.emplace_back([step] {
            FOR_MS(600)
                step();
        });
    for (auto &thread : threads)
        thread.join();
}

static jmp_buf escape;

static NOINLINE void jump_from_zone()
{
    TACHO_ZONE("jumper");
    longjmp(escape, 1);
}

static NOINLINE void jump_once()
{
    if (setjmp(escape) == 0)
        jump_from_zone();
}

static void *exit_from_zone(void *)
{
    (void)TACHO_ZONE_BEGIN("exiter");
    pthread_exit(nullptr);
}

static NOINLINE void work_afterwards()
{
    TACHO_ZONE("afterwards");
    burn_ms(50);
}

static void leaves_zones()
{
    for (int i = 0; i < 200; i++) {
        throw_and_catch();
        jump_once();
    }
    pthread_join(thread_start(exit_from_zone, nullptr), nullptr);
    work_afterwards();
}

static void restarts()
{
    std::atomic<bool> is_done(false);
    std::thread load([&] {
        while (!is_done) {
            TACHO_ZONE("load");
            spin(1000);
        }
    });
    long early_kib = 0;
    for (int i = 0; i < 10000; i++) {
        tacho_stop();
        REQUIRE(tacho_start("rate=1000") == 0);
        early_kib = i == 3000 ? resident_kib() : early_kib;
    }
    REQUIRE(resident_kib() - early_kib < 1024);
    is_done = true;
    load.join();
}

SCENARIOS(SCENARIO(churn), SCENARIO(leaves_zones), SCENARIO(restarts))

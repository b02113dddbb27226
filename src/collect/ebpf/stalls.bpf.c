// Times each direct compaction and direct reclaim, and hands it to steadyd through a ring.
//
// It reads no kernel structure, so it needs no headers and no BTF, and one object serves every
// kernel from 5.8 on. `stalls.bpf.o` is this file built by `build.sh`.

typedef unsigned int u32;
typedef unsigned long long u64;

#define SECTION(name) __attribute__((section(name), used))

// Helpers and map types have fixed numbers, in the kernel's uapi/linux/bpf.h.
static void *(*map_lookup)(void *map, const void *key) = (void *)1;
static long (*map_update)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static long (*map_delete)(void *map, const void *key) = (void *)3;
static u64 (*monotonic_ns)(void) = (void *)5;
static u64 (*current_pid_tgid)(void) = (void *)14;
static long (*current_comm)(void *buffer, u32 size) = (void *)16;
static u64 (*current_cgroup_id)(void) = (void *)80;
static long (*ring_output)(void *ring, void *data, u64 size, u64 flags) = (void *)130;

enum { HASH = 1, ARRAY = 2, RING = 27 };
enum { MAPPABLE = 1 << 10, NO_WAKEUP = 1 };
enum { COMPACTION = 0, RECLAIM = 1 };

struct map {
    u32 type, key_size, value_size, max_entries, flags;
};

struct key {
    u32 thread, cause;
};

// `mod.rs` decodes this layout.
struct stall {
    u64 start_ns, length_ns, cgroup_id;
    u32 pid, cause;
    char comm[16];
    u64 thread;
};

struct map SECTION("maps") started = {HASH, sizeof(struct key), sizeof(u64), 4096, 0};
struct map SECTION("maps") stalls = {RING, 0, 0, 512 * 1024, 0};
struct map SECTION("maps") lost = {ARRAY, sizeof(u32), sizeof(u64), 1, MAPPABLE};

static inline __attribute__((always_inline)) void count_lost(void) {
    u32 first = 0;
    u64 *count = map_lookup(&lost, &first);
    if (count)
        __sync_fetch_and_add(count, 1);
}

static inline __attribute__((always_inline)) int begin(u32 cause) {
    struct key key = {current_pid_tgid(), cause};
    u64 now = monotonic_ns();
    if (map_update(&started, &key, &now, 0))
        count_lost();
    return 0;
}

static inline __attribute__((always_inline)) int end(u32 cause) {
    u64 ids = current_pid_tgid();
    struct key key = {ids, cause};
    u64 *start = map_lookup(&started, &key);
    if (!start)
        return 0;
    struct stall stall = {*start, monotonic_ns() - *start, current_cgroup_id(), ids >> 32, cause, {}, (u32)ids};
    map_delete(&started, &key);
    current_comm(stall.comm, sizeof stall.comm);
    // The ring is read every tick. Waking a reader would add to the stall.
    if (ring_output(&stalls, &stall, sizeof stall, NO_WAKEUP))
        count_lost();
    return 0;
}

SECTION("raw_tp/mm_compaction_begin") int compact_begin(void *context) { return begin(COMPACTION); }
SECTION("raw_tp/mm_compaction_end") int compact_end(void *context) { return end(COMPACTION); }
SECTION("raw_tp/mm_vmscan_direct_reclaim_begin") int reclaim_begin(void *context) { return begin(RECLAIM); }
SECTION("raw_tp/mm_vmscan_direct_reclaim_end") int reclaim_end(void *context) { return end(RECLAIM); }

// No helper used here is restricted to GPL programs.
char SECTION("license") licence[] = "Apache-2.0";

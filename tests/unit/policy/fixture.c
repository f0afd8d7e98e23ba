#include "fixture.h"

#include "base/io.h"
#include "journal/durable.h"
#include "journal/journal.h"
#include "policy/entry.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

struct fixture box;

int fixture_set_up(void **state) {
    static const struct source toml = { "box.toml", { "box_dir = \"x\"\n", 14 } };
    (void)state;
    umask(0);
    box = (struct fixture){ .scratch = scratch_make(), .limits = HISTORY_LIMITS };
    box.dir = xformat("%s/box", box.scratch);
    box.config = (struct config){
        .name = "demo",
        .operator_home = "/home/ann",
        .box_dir = box.dir,
        .box_dir_at = { &toml, 10, 3 },
    };
    return 0;
}

int fixture_tear_down(void **state) {
    (void)state;
    fixture_stop();
    buf_free(&box.complaints);
    buf_free(&box.why);
    free(box.dir);
    scratch_remove(box.scratch);
    return 0;
}

struct policy *fixture_try(const char *policy_text) {
    SCOPED(diags_free) struct diags d = { 0 };
    box.config.policy = policy_text ? &box.policy_file : NULL;
    box.policy_file.path = "/etc/policy.dw";
    box.policy_file.source = (struct source){ "policy.dw", slice_of(policy_text ?: "") };
    struct policy *p = policy_load(&box.config, &d);
    if (p && !policy_open_within(p, box.limits, &d)) {
        policy_close(p);
        p = NULL;
    }
    assert_int_equal(d.errors, p ? 0 : 1);
    buf_truncate(&box.complaints, 0);
    diags_render(&d, "", &box.complaints);
    return p;
}

void fixture_start(const char *policy_text) {
    fixture_stop();
    box.policy = fixture_try(policy_text);
    if (!box.policy)
        fail_msg("%s", buf_str(&box.complaints));
}

void fixture_stop(void) {
    policy_close(box.policy);
    box.policy = NULL;
}

void fixture_crash(const char *policy_text, void (*work)(void)) {
    int status;
    fixture_stop();
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1); /* Or a failure would go on to the next test. */
        fixture_start(policy_text);
        work();
        raise(SIGKILL);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

struct request file_request(enum fs_operation operation, const char *path) {
    return (struct request){ .action = fs_operation_action(operation), .fs = { path, operation } };
}

struct request post_request(const char *path) {
    return (struct request){
        .action = ACTION_HTTP_REQUEST,
        .http = { "chat.test", "POST", path, 443, -1, true },
    };
}

struct request spawn_request(const char *name, const char *path, const char *const *args) {
    size_t count = 0;
    while (args && args[count])
        count++;
    return (struct request){
        .action = ACTION_SHELL_SPAWN,
        .launch = { name, path, "/home/ann/app", args, count },
    };
}

bool attempt(struct request r, enum outcome_kind kind, int64_t status) {
    buf_truncate(&box.why, 0);
    struct permit *permit = policy_ask(box.policy, &r, &box.why);
    assert_int_equal(box.why.len == 0, permit != NULL);
    if (!permit)
        return false;
    assert_true(policy_report(box.policy, permit, (struct outcome){ kind, status, 0 }));
    return true;
}

bool permits(struct request r) {
    return attempt(r, OUTCOME_NONE, 0);
}

bool post(int64_t status) {
    return attempt(post_request("/"), OUTCOME_COMPLETED, status);
}

void spend_budget(void) {
    assert_true(post(200));
    assert_true(post(200));
}

struct permit *must_permit(struct request r) {
    struct permit *permit = policy_ask(box.policy, &r, &box.why);
    assert_non_null(permit);
    return permit;
}

void must_tick(void) {
    struct err e;
    if (!policy_tick(box.policy, &e))
        fail_msg("%s", e.msg);
}

static char *journal_file(const char *name) {
    return xformat("%s/private/journal/%s", box.dir, name);
}

bool journal_file_exists(const char *name) {
    SCOPED(drop_str) char *path = journal_file(name);
    return access(path, F_OK) == 0;
}

uint64_t journal_file_size(const char *name) {
    SCOPED(drop_str) char *path = journal_file(name);
    struct stat st;
    assert_int_equal(stat(path, &st), 0);
    return (uint64_t)st.st_size;
}

void journal_file_flip(const char *name, uint64_t offset) {
    SCOPED(drop_str) char *path = journal_file(name);
    SCOPED(drop_fd) int fd = open(path, O_RDWR | O_CLOEXEC);
    char byte = 0;
    assert_true(read_exactly(fd, offset, &byte, 1));
    byte ^= 1;
    assert_int_equal(pwrite(fd, &byte, 1, (off_t)offset), 1);
}

void journal_file_remove(const char *name) {
    SCOPED(drop_str) char *path = journal_file(name);
    assert_true(unlink(path) == 0 || errno == ENOENT);
}

size_t journal_count(const char *part) {
    SCOPED(buf_free) struct buf text = fixture_journal();
    size_t count = 0;
    for (const char *at = buf_str(&text); (at = strstr(at, part)); at++)
        count++;
    return count;
}

static json_t *plain_value(json_t *value) {
    json_t *inner = json_object_iter_value(json_object_iter(value)), *item;
    if (!json_is_object(inner))
        return json_incref(inner);
    json_t *items = json_array();
    size_t i;
    json_array_foreach(json_object_get(inner, "values"), i, item) {
        json_array_append_new(items, plain_value(item));
    }
    return items;
}

static void add_attributes(json_t *into, json_t *attributes) {
    size_t i;
    json_t *pair;
    json_array_foreach(attributes, i, pair) {
        json_object_set_new(into, json_string_value(json_object_get(pair, "key")),
                            plain_value(json_object_get(pair, "value")));
    }
}

json_t *fixture_records(void) {
    SCOPED(drop_str) char *path = xformat("%s/private/telemetry/records.jsonl", box.dir);
    SCOPED(buf_free) struct buf text = { 0 };
    assert_true(read_file(AT_FDCWD, path, SIZE_MAX / 8, &text));
    json_t *records = json_array();
    for (struct slice rest = buf_slice(&text), line; slice_cut(&rest, '\n', &line);) {
        json_t *parsed = json_loadb(line.ptr, line.len, 0, NULL), *resource, *own;
        const char *scope, *severity;
        assert_int_equal(json_unpack(parsed, "{s:[{s:{s:o},s:[{s:{s:s},s:[{s:s,s:o}]}]}]}",
                                     "resourceLogs", "resource", "attributes", &resource,
                                     "scopeLogs", "scope", "name", &scope, "logRecords",
                                     "severityText", &severity, "attributes", &own),
                         0);
        json_t *record = json_pack("{s:s,s:s}", "scope", scope, "severity", severity);
        add_attributes(record, resource);
        add_attributes(record, own);
        json_array_append_new(records, record);
        json_decref(parsed);
    }
    return records;
}

static void describe(struct buf *out, const struct dw_value *v) {
    if (v->kind == DW_BOOL) {
        buf_add_str(out, v->truth ? "true" : "false");
    } else if (v->kind == DW_LONG) {
        buf_printf(out, "%" PRId64, v->number);
    } else if (v->kind == DW_STRING) {
        buf_printf(out, "<%.*s>", SLICE_ARG(v->string));
    } else if (v->kind == DW_ENTITY) {
        buf_printf(out, "%.*s::%.*s", SLICE_ARG(v->entity.type), SLICE_ARG(v->entity.id));
    } else if (v->kind == DW_SET) {
        buf_add_char(out, '[');
        for (size_t i = 0; i < v->set.count; i++)
            describe(out, &v->set.items[i]);
        buf_add_char(out, ']');
    } else {
        buf_add_char(out, '{');
        for (size_t i = 0; i < v->record.count; i++) {
            buf_printf(out, "%s%.*s=", i ? " " : "", SLICE_ARG(v->record.fields[i].name));
            describe(out, &v->record.fields[i].value);
        }
        buf_add_char(out, '}');
    }
}

struct buf fixture_journal(void) {
    SCOPED(drop_str) char *path = xformat("%s/private/journal", box.dir);
    SCOPED(drop_fd) int fd = directory_open(AT_FDCWD, path);
    SCOPED(drop_journal_reader) struct journal_reader *r = journal_reader_new(fd, NULL);
    SCOPED(arena_free) struct arena a = { 0 };
    struct buf text = { 0 };
    struct journal_record record;
    struct err e;
    enum journal_step step;
    while ((step = journal_next(r, &record, &e)) == JOURNAL_RECORD) {
        struct dw_value entry;
        assert_true(entry_decode(&a, record.bytes, &entry));
        describe(&text, &entry);
        buf_add_char(&text, '\n');
    }
    assert_int_equal(step, JOURNAL_END);
    return text;
}

static struct buf *snapshot;

static int add_to_snapshot(const char *path, const struct stat *st, int type, struct FTW *where) {
    (void)where;
    buf_printf(snapshot, "%s %o\n", path, st->st_mode);
    return type == FTW_F && !read_file(AT_FDCWD, path, SIZE_MAX / 8, snapshot);
}

struct buf fixture_snapshot(void) {
    struct buf text = { 0 };
    snapshot = &text;
    int failed = nftw(box.scratch, add_to_snapshot, 16, FTW_PHYS);
    snapshot = NULL;
    assert_int_equal(failed, 0);
    return text;
}

#include "base/io.h"
#include "unit.h"

#include <fcntl.h>
#include <sys/socket.h>

TEST(a_read_takes_up_to_its_limit_and_no_more) {
    SCOPED(buf_free) struct buf text = { 0 }, got = { 0 };
    buf_printf(&text, "%10000d", 7);
    SCOPED(drop_fd) int fd = sealed_file("test", buf_slice(&text));
    assert_true(read_all(fd, 10000, &got));
    assert_string_equal(buf_str(&got), buf_str(&text));
    assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
    assert_false(read_all(fd, 9999, &got));
    assert_int_equal(errno, EFBIG);
}

TEST(a_file_is_read_or_the_cause_is_kept) {
    char *dir = scratch_make();
    scratch_write(dir, "a", "text");
    SCOPED(drop_fd) int dir_fd = open(dir, O_PATH | O_CLOEXEC);
    SCOPED(buf_free) struct buf got = { 0 };
    assert_false(read_file(dir_fd, ".", 9, &got));
    assert_int_equal(errno, EISDIR);
    assert_true(read_file(dir_fd, "a", 9, &got));
    assert_string_equal(buf_str(&got), "text");
    scratch_remove(dir);
}

TEST(a_sealed_file_cannot_change) {
    SCOPED(drop_fd) int fd = sealed_file("test", SLICE("abc"));
    assert_false(write_all(fd, "x", 1));
    assert_int_equal(errno, EPERM);
    assert_int_equal(ftruncate(fd, 0), -1);
}

TEST(a_message_carries_descriptors_and_its_sender) {
    int pair[2], on = 1;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
    SCOPED(drop_fd) int from = pair[0], to = pair[1], file = sealed_file("test", SLICE("abc"));
    assert_int_equal(setsockopt(to, SOL_SOCKET, SO_PASSCRED, &on, sizeof on), 0);
    char bytes[4];
    struct enclosed with;

    assert_true(message_send(from, "hi", 2, &file, 1));
    assert_int_equal(message_receive(to, bytes, sizeof bytes, &with), 2);
    assert_int_equal(with.sender, getpid());
    assert_int_equal(fcntl(with.fds[0], F_GETFD), FD_CLOEXEC);
    assert_int_equal(read(with.fds[0], bytes, sizeof bytes), 3);
    assert_int_equal(with.fds[1], -1);
    enclosed_close(&with);

    assert_true(message_send(from, "too long", 8, &file, 1));
    assert_int_equal(message_receive(to, bytes, sizeof bytes, &with), -1);
    assert_int_equal(errno, EMSGSIZE);
    assert_int_equal(with.fds[0], -1);

    drop_fd(&from);
    assert_int_equal(message_receive(to, bytes, sizeof bytes, NULL), 0);
    assert_false(message_send(to, "hi", 2, NULL, 0));
}

TEST(random_bytes_fill_the_whole_buffer) {
    char first[1024] = { 0 }, second[1024] = { 0 };
    random_bytes(first, sizeof first);
    random_bytes(second, sizeof second);
    assert_memory_not_equal(first + 1000, second + 1000, 24);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_read_takes_up_to_its_limit_and_no_more),
        cmocka_unit_test(a_file_is_read_or_the_cause_is_kept),
        cmocka_unit_test(a_sealed_file_cannot_change),
        cmocka_unit_test(a_message_carries_descriptors_and_its_sender),
        cmocka_unit_test(random_bytes_fill_the_whole_buffer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

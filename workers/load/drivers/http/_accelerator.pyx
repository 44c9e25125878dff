# cython: language_level=3, boundscheck=False, wraparound=False
"""Reads and writes plain TCP connections, and recognises an ordinary HTTP/1.1 answer.

An answer is ordinary if one read holds exactly that answer, its head is strictly well formed, one
`Content-Length` frames it, and the connection stays open. Everything else goes to the Python
channel as bytes, so this code decides nothing that the channel does not decide the same way.

In a load of one node it also records an unremarkable request, and sends the next if that is due.
"""

import os

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.errno cimport EAGAIN, EINTR, errno
from libc.string cimport memcmp, memcpy, strchr
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.unistd cimport close


cdef extern from "Python.h":
    char *PyByteArray_AS_STRING(object array)
    int PyByteArray_Resize(object array, Py_ssize_t size) except -1

cdef extern from "<strings.h>":
    int strncasecmp(const char *one, const char *other, size_t size)

cdef extern from "<sys/socket.h>":
    ssize_t recv(int descriptor, void *buffer, size_t size, int flags)
    ssize_t send(int descriptor, const void *buffer, size_t size, int flags)
    enum: MSG_NOSIGNAL

cdef extern from "<sys/epoll.h>":
    ctypedef union epoll_data_t:
        int fd
    struct epoll_event:
        unsigned int events
        epoll_data_t data
    int epoll_create1(int flags)
    int epoll_ctl(int poller, int operation, int descriptor, epoll_event *event)
    int epoll_wait(int poller, epoll_event *events, int most, int timeout_ms)
    enum: EPOLLIN, EPOLLOUT, EPOLL_CTL_ADD, EPOLL_CTL_MOD, EPOLL_CLOEXEC

cdef enum:
    READ_SIZE = 262144
    EVENTS_PER_TURN = 256
    # "HTTP/1.1 200 \r\n" and an empty line.
    SHORTEST_HEAD = 17

cdef char received[READ_SIZE]
cdef bint in_name[256]
cdef bint in_value[256]
cdef int code
for code in range(256):
    in_name[code] = 32 < code < 127 and strchr(b"\"(),/:;<=>?@[\\]{}", code) == NULL
    in_value[code] = code == 9 or (code >= 32 and code != 127)

cdef struct Head:
    int status
    Py_ssize_t body_at
    bint sets_cookie


cdef inline bint is_word(const char *text, Py_ssize_t size, const char *word, Py_ssize_t length) noexcept:
    return size == length and strncasecmp(text, word, length) == 0


cdef inline Py_ssize_t number_in(const char *text, Py_ssize_t size) noexcept:
    """The value of a few digits, or -1 if the text is anything else."""
    cdef Py_ssize_t value = 0, at
    if not 0 < size < 10:
        return -1
    for at in range(size):
        if not 48 <= text[at] <= 57:
            return -1
        value = value * 10 + text[at] - 48
    return value


cdef inline Py_ssize_t line_end(const char *data, Py_ssize_t at, Py_ssize_t size) noexcept:
    """Where the CR LF is that ends this line, or -1 if something else comes first."""
    while at < size and in_value[<unsigned char> data[at]]:
        at += 1
    return at if at + 1 < size and data[at] == 13 and data[at + 1] == 10 else -1


cdef bint read_ordinary(const char *data, Py_ssize_t size, Head *head) noexcept:
    cdef Py_ssize_t at, colon, value, end, name_size, length = -1
    if size < SHORTEST_HEAD or memcmp(data, b"HTTP/1.1 ", 9) != 0 or data[12] != 32:
        return False
    head.status = number_in(data + 9, 3)
    head.sets_cookie = False
    # These three kinds have no body, whatever their headers say.
    if head.status < 200 or head.status == 204 or head.status == 304:
        return False
    end = line_end(data, 13, size)
    while end >= 0:
        at = colon = end + 2
        while colon < size and in_name[<unsigned char> data[colon]]:
            colon += 1
        if colon == at:
            head.body_at = at + 2
            return length >= 0 and line_end(data, at, size) == at and at + 2 + length == size
        if colon == size or data[colon] != 58:
            return False
        name_size, value = colon - at, colon + 1
        while value < size and data[value] == 32:
            value += 1
        end = line_end(data, value, size)
        if is_word(data + at, name_size, b"content-length", 14):
            if length >= 0:
                return False
            length = number_in(data + value, end - value)
            if length < 0:
                return False
        elif is_word(data + at, name_size, b"connection", 10):
            if not is_word(data + value, end - value, b"keep-alive", 10):
                return False
        elif is_word(data + at, name_size, b"set-cookie", 10):
            head.sets_cookie = True
        elif (
            is_word(data + at, name_size, b"transfer-encoding", 17)
            or is_word(data + at, name_size, b"proxy-connection", 16)
            or is_word(data + at, name_size, b"upgrade", 7)
        ):
            return False
    return False


cdef hand_over(object channel, bytes data, Head *head):
    """`head` is NULL unless the data is an ordinary answer."""
    if head == NULL:
        channel.data_received(data)
    else:
        channel.answer_received(head.status, data[head.body_at:], head.sets_cookie, data)


def feed(channel, bytes data not None):
    """Give the channel one read's bytes, as a transport does. For tests and fuzzing."""
    cdef Head head
    hand_over(channel, data, &head if read_ordinary(data, len(data), &head) else NULL)


cdef inline double clock() noexcept:
    """The same as Python's `perf_counter`."""
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + now.tv_nsec / 1e9


cdef class Shortcut:
    """Does for a `Routine` what `Request.run` would, where that has nothing to decide."""

    cdef bint is_plain[1000]
    cdef bytearray samples
    cdef double timeout_s
    cdef object take, fixed, varied, fail, recorder, evidence

    def __cinit__(self, routine, recorder):
        for status in range(1000):
            self.is_plain[status] = status in routine.statuses
        self.samples, self.timeout_s, self.take = routine.samples, routine.timeout_s, routine.take
        self.fixed, self.varied, self.fail = routine.fixed, routine.varied, routine.fail
        self.recorder, self.evidence = recorder, recorder.evidence

    cdef bint goes_on(self, Transport transport, int status, Py_ssize_t size) except -1:
        """Whether it has taken the answer. If not, it has changed nothing."""
        user = transport.channel.waiter
        if user is None or not self.is_plain[status] or transport.channel.partial is not None:
            return False
        cdef double due = user.due, began = user.began, now = clock()
        if now - began > min(<double> self.evidence.slow_s, self.timeout_s):
            return False
        moment = <object> now
        if not self.take(user, moment):
            return False
        self.record([due, began, 0, now, status, size])
        self.recorder.answered_at = moment
        request = self.fixed
        if request is None:
            try:
                user.request = request = self.varied(user)
            except Exception as error:
                self.fail(error)
                return True
            moment = <object> clock()
        user.began = moment
        transport.write(request.message)
        return True

    cdef record(self, double *sample):
        """As `SAMPLE` packs it."""
        cdef Py_ssize_t used = len(self.samples)
        PyByteArray_Resize(self.samples, used + 6 * sizeof(double))
        memcpy(PyByteArray_AS_STRING(self.samples) + used, sample, 6 * sizeof(double))


cdef class Poller:
    """Watches many connections through one descriptor, which the event loop watches in turn."""

    cdef readonly int descriptor
    cdef dict transports
    cdef Shortcut shortcut

    def __cinit__(self, routine, recorder):
        self.transports = {}
        self.shortcut = Shortcut(routine, recorder) if routine else None
        self.descriptor = epoll_create1(EPOLL_CLOEXEC)
        if self.descriptor < 0:
            raise OSError(errno, os.strerror(errno))

    def poll(self):
        """Serve the connections that are ready. It never blocks."""
        cdef epoll_event events[EVENTS_PER_TURN]
        cdef Transport transport
        cdef int at
        for at in range(epoll_wait(self.descriptor, events, EVENTS_PER_TURN, 0)):
            # An earlier one's answer may have closed this connection.
            transport = self.transports.get(events[at].data.fd)
            if transport is not None and events[at].events & ~EPOLLOUT:
                transport.read()
            if transport is not None and events[at].events & EPOLLOUT:
                transport.write_unsent()

    def close(self):
        for transport in list(self.transports.values()):
            transport.close()
        close(self.descriptor)
        self.descriptor = -1


cdef class Transport:
    """What a channel needs of an asyncio transport. It owns the descriptor that it is given."""

    cdef Poller poller
    cdef object channel
    cdef int descriptor
    cdef bytes unsent
    cdef Py_ssize_t unsent_from
    cdef bint has_been_read

    def __cinit__(self, Poller poller not None, int descriptor, channel):
        self.poller, self.descriptor, self.channel = poller, descriptor, channel
        if self.watch(EPOLL_CTL_ADD, EPOLLIN) < 0:
            number = errno
            self.close()
            raise OSError(number, os.strerror(number))
        poller.transports[descriptor] = self

    cpdef write(self, bytes data):
        if self.unsent is not None:
            self.unsent, self.unsent_from = self.unsent[self.unsent_from:] + data, 0
        elif self.send_from(data, 0):
            self.watch(EPOLL_CTL_MOD, EPOLLIN | EPOLLOUT)

    def close(self):
        if self.descriptor >= 0:
            self.poller.transports.pop(self.descriptor, None)
            close(self.descriptor)
            self.descriptor, self.unsent, self.channel = -1, None, None

    def abort(self):
        self.close()

    def is_closing(self):
        return self.descriptor < 0

    def get_extra_info(self, name):
        return None

    cdef int watch(self, int operation, unsigned int events) noexcept:
        cdef epoll_event event
        event.events, event.data.fd = events, self.descriptor
        return epoll_ctl(self.poller.descriptor, operation, self.descriptor, &event)

    cdef bint send_from(self, bytes data, Py_ssize_t at) except -1:
        """Whether some is left to send. After an error none is: the next read will meet it."""
        cdef Py_ssize_t left = len(data) - at
        cdef ssize_t sent = send(self.descriptor, <const char *> data + at, left, MSG_NOSIGNAL)
        if sent == left or (sent < 0 and errno != EAGAIN and errno != EINTR):
            self.unsent = None
            return False
        self.unsent, self.unsent_from = data, at + max(sent, 0)
        return True

    cdef write_unsent(self):
        if self.unsent is not None and not self.send_from(self.unsent, self.unsent_from):
            self.watch(EPOLL_CTL_MOD, EPOLLIN)

    cdef read(self):
        cdef ssize_t size = recv(self.descriptor, received, READ_SIZE, 0)
        cdef int number = errno
        cdef Head head
        cdef bint is_ordinary = size > 0 and read_ordinary(received, size, &head)
        cdef Shortcut shortcut = self.poller.shortcut
        # The channel sees a connection's first answer, and closes it if it is not to be reused.
        if is_ordinary and shortcut is not None and self.has_been_read:
            if shortcut.goes_on(self, head.status, size - head.body_at):
                return
        channel = self.channel
        if size > 0:
            self.has_been_read = True
            data = PyBytes_FromStringAndSize(received, size)
            hand_over(channel, data, &head if is_ordinary else NULL)
        elif size == 0 or (number != EAGAIN and number != EINTR):
            self.close()
            channel.connection_lost(OSError(number, os.strerror(number)) if size else None)

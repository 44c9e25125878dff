"""Linux's system calls. `system.py` says what each of these does."""

import os

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.errno cimport EAGAIN, EINTR, ENOENT, errno
from libc.string cimport memcpy, memset
from posix.time cimport CLOCK_MONOTONIC, CLOCK_REALTIME, clock_gettime, timespec
from posix.uio cimport iovec
from posix.unistd cimport close


cdef extern from "<sys/socket.h>":
    struct msghdr:
        void *msg_name
        unsigned int msg_namelen
        iovec *msg_iov
        size_t msg_iovlen
        void *msg_control
        size_t msg_controllen
    struct mmsghdr:
        msghdr msg_hdr
    struct cmsghdr:
        size_t cmsg_len
        int cmsg_level, cmsg_type
    size_t CMSG_LEN(size_t size)
    size_t CMSG_SPACE(size_t size)
    cmsghdr *CMSG_FIRSTHDR(msghdr *message)
    unsigned char *CMSG_DATA(cmsghdr *header)
    ssize_t recvmsg(int descriptor, msghdr *message, int flags)
    ssize_t send(int descriptor, const void *buffer, size_t size, int flags)
    int sendmmsg(int descriptor, mmsghdr *messages, unsigned int count, int flags)
    enum: AF_INET, MSG_NOSIGNAL, SOL_SOCKET, SO_TIMESTAMPNS

cdef extern from "<arpa/inet.h>":
    struct sockaddr_in:
        unsigned int sin_addr
    struct sockaddr_in6:
        unsigned short sin6_family, sin6_port
        unsigned int sin6_addr
    const char *inet_ntop(int family, const void *address, char *text, unsigned int size)
    unsigned short ntohs(unsigned short number)
    enum: INET6_ADDRSTRLEN, IPPROTO_UDP

cdef extern from "<sys/epoll.h>":
    ctypedef union epoll_data_t:
        int fd
    struct epoll_event:
        unsigned int events
        epoll_data_t data
    int epoll_create1(int flags)
    int epoll_ctl(int poller, int operation, int descriptor, epoll_event *event)
    int epoll_wait(int poller, epoll_event *events, int most, int timeout_ms)
    enum: EPOLLIN, EPOLLOUT, EPOLL_CTL_ADD, EPOLL_CTL_MOD, EPOLL_CTL_DEL, EPOLL_CLOEXEC

cdef enum:
    READ_SIZE = 262144
    EVENTS_PER_TURN = 1024
    BUFFERS_PER_CALL = 1024
    CLOCK_TRIES = 3

UDP_SEGMENT = 103

cdef char received[READ_SIZE]


cpdef double clock() noexcept:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + now.tv_nsec / 1e9


cdef double both_clocks(timespec *wall) noexcept:
    cdef double before, after
    for _ in range(CLOCK_TRIES):
        before = clock()
        clock_gettime(CLOCK_REALTIME, wall)
        after = clock()
        if after - before < 20e-6:
            break
    return after


cdef failure():
    cdef int number = errno
    return OSError(number, os.strerror(number))


def stamp_arrivals(own):
    own.setsockopt(SOL_SOCKET, SO_TIMESTAMPNS, 1)


cdef bytes read_stamped(int descriptor, sockaddr_in6 *sender, double *arrived):
    cdef iovec piece
    cdef timespec control[4]
    cdef timespec stamp, now
    cdef msghdr message
    piece.iov_base, piece.iov_len = &received[0], READ_SIZE
    memset(&message, 0, sizeof(message))
    message.msg_name, message.msg_namelen = sender, sizeof(sockaddr_in6)
    message.msg_iov, message.msg_iovlen = &piece, 1
    message.msg_control, message.msg_controllen = &control[0], sizeof(control)
    cdef ssize_t size = recvmsg(descriptor, &message, 0)
    if size < 0:
        if errno == EAGAIN or errno == EINTR:
            return None
        raise failure()
    arrived[0] = both_clocks(&now)
    if CMSG_FIRSTHDR(&message) != NULL:
        memcpy(&stamp, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(stamp))
        arrived[0] -= max(now.tv_sec - stamp.tv_sec + (now.tv_nsec - stamp.tv_nsec) / 1e9, 0)
    return PyBytes_FromStringAndSize(received, size)


def receive_from(own):
    # An IPv4 address is shorter, and has its family and its port in the same places.
    cdef sockaddr_in6 sender
    cdef char host[INET6_ADDRSTRLEN]
    cdef double arrived
    data = read_stamped(own.fileno(), &sender, &arrived)
    if data is None:
        return None
    cdef void *address = &sender.sin6_addr
    if sender.sin6_family == AF_INET:
        address = &(<sockaddr_in *> &sender).sin_addr
    if inet_ntop(sender.sin6_family, address, host, sizeof(host)) == NULL:
        raise failure()
    return data, host.decode(), ntohs(sender.sin6_port), arrived


def send_many(connected, list buffers, list segment_sizes):
    cdef mmsghdr messages[BUFFERS_PER_CALL]
    cdef iovec pieces[BUFFERS_PER_CALL]
    cdef cmsghdr options[BUFFERS_PER_CALL][2]  # The second holds the first one's value.
    cdef msghdr *message
    cdef bytes buffer
    cdef unsigned short size
    cdef int at, taken, option = UDP_SEGMENT, count = min(len(buffers), BUFFERS_PER_CALL)
    memset(messages, 0, count * sizeof(mmsghdr))
    for at in range(count):
        buffer, size, message = buffers[at], segment_sizes[at], &messages[at].msg_hdr
        pieces[at].iov_base, pieces[at].iov_len = <char *> buffer, len(buffer)
        message.msg_iov, message.msg_iovlen = &pieces[at], 1
        if size:
            message.msg_control, message.msg_controllen = options[at], CMSG_SPACE(sizeof(size))
            options[at][0].cmsg_len = CMSG_LEN(sizeof(size))
            options[at][0].cmsg_level, options[at][0].cmsg_type = IPPROTO_UDP, option
            memcpy(CMSG_DATA(options[at]), &size, sizeof(size))
    while True:
        taken = sendmmsg(connected.fileno(), messages, count, 0)
        if taken >= 0:
            return taken
        if errno != EINTR:
            raise failure()


cdef class Socket:
    def __init__(self, connected):
        self._descriptor = connected.fileno()
        stamp_arrivals(connected)

    cpdef bytes receive(self):
        return read_stamped(self._descriptor, NULL, &self.arrived)

    cpdef Py_ssize_t send(self, bytes data, Py_ssize_t start) except -1:
        cdef const char *first = data
        if not 0 <= start <= len(data):
            raise IndexError(start)
        cdef ssize_t sent = send(self._descriptor, first + start, len(data) - start, MSG_NOSIGNAL)
        if sent < 0 and errno != EAGAIN and errno != EINTR:
            raise failure()
        return max(sent, 0)


cdef class Poller:
    def __init__(self):
        self.descriptor = epoll_create1(EPOLL_CLOEXEC)
        if self.descriptor < 0:
            raise failure()

    cpdef watch(self, int descriptor, bint to_read, bint to_write):
        cdef epoll_event event
        event.events, event.data.fd = EPOLLIN * to_read | EPOLLOUT * to_write, descriptor
        if not event.events:
            epoll_ctl(self.descriptor, EPOLL_CTL_DEL, descriptor, &event)
        elif epoll_ctl(self.descriptor, EPOLL_CTL_MOD, descriptor, &event) < 0:
            if errno != ENOENT or epoll_ctl(self.descriptor, EPOLL_CTL_ADD, descriptor, &event) < 0:
                raise failure()

    cpdef list ready(self):
        cdef epoll_event events[EVENTS_PER_TURN]
        cdef int at, count = epoll_wait(self.descriptor, events, EVENTS_PER_TURN, 0)
        return [events[at].data.fd for at in range(count)]

    def close(self):
        close(self.descriptor)
        self.descriptor = -1

cimport cython
from libc.stdint cimport uint64_t

from signallab.templating.scope cimport Scope
from workers.engine.answers cimport Answer, BodySink
from workers.engine.channel cimport Waiter
from workers.engine.cookies cimport CookieJar

cdef class Operation:
    cdef public Operation then, otherwise
    cdef public str node_id

    cpdef Operation run(self, User user)
    cpdef Operation resume(self, User user, object value)
    cpdef BodySink body_sink(self, User user, Answer answer)

cdef class Outgoing:
    cdef public object endpoint, message, source

cdef class User(Waiter):
    cdef public long number, attempt, resends, refusals
    cdef public Scope scope
    cdef public object runner, on_error, tracer, problem, awaited, first_endpoint, fork
    cdef public CookieJar cookies
    cdef public dict channels, logins
    cdef public Operation operation, home
    cdef public list rounds, strands
    cdef public bint is_dismissed, is_retrying, failed_at_once, has_failed
    cdef public Outgoing request
    cdef public uint64_t drawn_from
    cdef public Answer answer, response
    cdef public BodySink sink
    cdef public double began, timeout_s, connecting_since, acted_at, pause_ms

    @cython.locals(operation=Operation, following=Operation, is_waiting=bint)
    cpdef resume(self, object value)
    cpdef keep(self, str name, object value)
    cpdef hand_over(self, User strand, bint is_first)
    cpdef take_over(self, User strand)

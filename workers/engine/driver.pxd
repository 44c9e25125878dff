from workers.engine.answers cimport Answer, BodySink
from workers.engine.user cimport Outgoing, User

cdef class Driver:
    cdef public object context, observer, node, planned, render, endpoint, expect
    cdef public list varying
    cdef public Outgoing fixed
    cdef public double timeout_s
    cdef public frozenset ok
    cdef public bint is_plain_load, is_timed, may_get_extras, keeps_bodies
    cdef public bytes contains

    cpdef Outgoing build(self, User user)
    cpdef Outgoing follow(self, User user, Outgoing request, Answer answer)
    cpdef BodySink body_sink(self, User user, Answer answer)
    cpdef bint accepts(self, Answer answer) except -1
    cpdef keep(self, User user, Outgoing request, Answer answer)
    cpdef build_message(self, User user)

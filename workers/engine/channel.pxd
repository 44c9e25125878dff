cimport cython

from workers.engine.answers cimport Answer, BodySink
from workers.engine.transport cimport Receiver, Transport

cdef class Waiter:
    cdef public double own_s

    cpdef resume(self, object value)
    cpdef BodySink body_sink(self, Answer answer)

cdef class Channel(Receiver):
    cdef public object observer
    cdef public bint is_open
    cdef public Waiter waiter
    cdef public Transport transport
    cdef public double setup_s

    cpdef Answer send(self, object message, Waiter waiter)
    @cython.locals(waiter=Waiter)
    cpdef deliver(self, Answer answer)
    cpdef double arrived(self) except -1
    cpdef deliver_arrived(self, Answer answer)

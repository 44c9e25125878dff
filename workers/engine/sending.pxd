cimport cython

from workers.engine.answers cimport Answer, BodySink
from workers.engine.channel cimport Channel
from workers.engine.driver cimport Driver
from workers.engine.system cimport clock
from workers.engine.user cimport Operation, Outgoing, User

cdef int REFUSED_STREAM, STALE, TIMEOUT, UNPROCESSED

cdef class Render(Operation):
    cdef Driver _driver

    @cython.locals(request=Outgoing)
    cpdef Operation run(self, User user)

cdef class RoundTrip(Operation):
    cdef Driver _driver
    cdef bint _gives_response
    cdef list _retried
    cdef long _attempts

    @cython.locals(answer=Answer, following=Outgoing, outcome=int)
    cpdef Operation resume(self, User user, object value)
    @cython.locals(request=Outgoing, channel=Channel, answer=Answer)
    cdef Operation _send(self, User user)
    @cython.locals(request=Outgoing, outcome=int)
    cdef Outgoing _following(self, User user, Answer answer)
    @cython.locals(driver=Driver, request=Outgoing, is_retried=bint)
    cdef Operation _conclude(self, User user, Answer answer)

cdef class TryAgain(Operation):
    cdef object _retry

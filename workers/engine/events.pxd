cimport cython

from workers.engine.answers cimport Answer, BodySink
from workers.engine.channel cimport Channel
from workers.engine.system cimport clock
from workers.engine.user cimport User

cdef class EventSink(BodySink):
    cdef readonly Py_ssize_t count
    cdef readonly object failure
    cdef readonly bint is_cut_off
    cdef public bint is_over
    cdef readonly double first_event_s, per_token_s
    cdef object _max_events, _counts, _timer, _step, _observer
    cdef User _user
    cdef Answer _answer
    cdef Channel _channel
    cdef list _first_events, _pauses
    cdef double _began, _last_event_at, _waited_until
    cdef bint _is_timed

    @cython.locals(now=double)
    cpdef arrived(self, Py_ssize_t count)
    cdef _stop(self)

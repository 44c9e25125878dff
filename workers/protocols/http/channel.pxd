cimport cython

from workers.engine.answers cimport Answer
from workers.engine.channel cimport Channel, Waiter
from workers.engine.system cimport clock
from workers.protocols.http.http1 cimport ResponseParser
from workers.protocols.http.requests cimport Prepared

cdef class Http1Channel(Channel):
    cdef bytes _proxied_origin, _proxy_login
    cdef str _target
    cdef bint _reuse, _may_be_stale
    cdef ResponseParser _parser
    cdef double _opened_at, _model_ended

    @cython.locals(request=Prepared)
    cpdef Answer send(self, object message, Waiter waiter)
    @cython.locals(parser=ResponseParser, answer=Answer, waiter=Waiter)
    cpdef data_received(self, bytes data)

cimport cython

from workers.engine.answers cimport Answer
from workers.engine.channel cimport Waiter
from workers.protocols.grpc cimport wire
from workers.protocols.http.lanes cimport Http2Answer, Lane
from workers.protocols.http.requests cimport Prepared

cdef int _OK

cdef class Rpc:
    cdef readonly str text
    cdef readonly list headers
    cdef readonly bint stays_open
    cdef readonly Prepared request

    cpdef encode(self, object endpoint)

cdef class GrpcAnswer(Http2Answer):
    cdef readonly int http_status
    cdef public object method
    cdef public str status_message
    cdef public bint comes_again
    cdef bytes _json

    @cython.locals(types=list)
    cpdef bint has_messages(self) except -1

cdef class GrpcLane(Lane):
    cdef object _method
    cdef bint _is_streaming

    @cython.locals(call=Rpc)
    cpdef Answer send(self, object message, Waiter waiter)
    @cython.locals(own=GrpcAnswer)
    cpdef conclude(self, Http2Answer answer)

cdef bint _says_ok(list trailers) except -1
@cython.locals(body=bytes, size=long)
cdef bint _is_one_message(GrpcAnswer answer) except -1

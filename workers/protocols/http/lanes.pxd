cimport cython

from workers.engine.answers cimport Answer
from workers.engine.channel cimport Channel, Waiter
from workers.protocols.http.answers cimport HttpAnswer
from workers.protocols.http.multiplexing cimport Pool, PooledStream

cdef class Http2Answer(HttpAnswer):
    cdef public list fields, trailers

    @cython.locals(field=tuple, name=bytes)
    cpdef take_fields(self, list fields)
    @cython.locals(field=tuple, found=list)
    cpdef list header_values(self, bytes name)

cdef class Lane(Channel):
    cdef Pool _pool
    cdef PooledStream _stream
    cdef object _user_id
    cdef bint _reuse
    cdef public Http2Answer answer

    cpdef Http2Answer new_answer(self, int status)
    cpdef conclude(self, Http2Answer answer)
    @cython.locals(answer=Http2Answer)
    cpdef take_head(self, int status, list fields)
    @cython.locals(answer=Http2Answer)
    cpdef take_data(self, bytes data)
    @cython.locals(answer=Http2Answer, waiter=Waiter)
    cpdef take_end(self, list trailers)

cdef class _LaneStream(PooledStream):
    cdef Lane _lane

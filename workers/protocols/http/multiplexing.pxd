cimport cython

from workers.engine.channel cimport Channel, Waiter
from workers.engine.system cimport clock
from workers.protocols.http.http2 cimport Http2Client, Http2Stream
from workers.protocols.http.requests cimport Prepared

cdef class PooledStream(Http2Stream):
    cdef public Prepared request
    cdef public Waiter waiter
    cdef public Connection connection
    cdef public long placed_at
    cdef public double started_at

cdef class Pool:
    cdef readonly object observer, target, waiting
    cdef readonly long opened
    cdef object _endpoint, _context, _asked, _lanes_by_user, _opening
    cdef list _usable
    cdef set _all
    cdef long _turn, _users_each
    cdef bint _is_growing
    cdef double _setup_s

    @cython.locals(connection=Connection)
    cpdef place(self, PooledStream stream)

cdef class Connection(Channel):
    cdef readonly Http2Client client
    cdef readonly double ready_at
    cdef Pool _pool
    cdef list _started
    cdef double _read_at
    cdef bint _will_flush
    cdef object _has_spoken, _error

    cpdef bint has_room(self) except -1
    cpdef start(self, PooledStream stream)
    @cython.locals(client=Http2Client, pool=Pool, waiting=Py_ssize_t, arrived=double)
    cpdef data_received(self, bytes data)
    @cython.locals(client=Http2Client)
    cpdef flush(self)
    @cython.locals(stream=PooledStream)
    cpdef leaving(self, double written, double now)

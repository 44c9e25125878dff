cimport cython

from signallab.documents.rendering cimport filled
from workers.engine.driver cimport Driver
from workers.engine.user cimport Outgoing, User
from workers.protocols.grpc.channel cimport Rpc, GrpcAnswer

cdef int REFUSED_STREAM

cdef class GrpcDriver(Driver):
    cdef object _message, _traceparents
    cdef list _metadata, _headers
    cdef bint _metadata_varies
    cdef Rpc _steady

    @cython.locals(call=Rpc)
    cpdef Outgoing build(self, User user)
    cdef bint _may_need_types(self, object endpoint) except -1
    cdef Rpc _call(self, User user, object endpoint)

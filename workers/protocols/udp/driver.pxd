cimport cython

from signallab.documents.rendering cimport Field
from signallab.templating.scope cimport Scope
from workers.engine.answers cimport Answer
from workers.engine.driver cimport Driver
from workers.engine.user cimport Outgoing, User

cdef class Payload:
    cpdef bytes render(self, Scope scope)

cdef class FixedPayload(Payload):
    cdef bytes _data

cdef class TextPayload(Payload):
    cdef Field _text

cdef class HexPayload(Payload):
    cdef Field _digits

cdef class DatagramDriver(Driver):
    cdef Payload _payload
    cdef object _fixed_test, _run_port, _source

    cdef _message(self, object node, bytes packet)

cdef class UdpDriver(DatagramDriver):
    pass
